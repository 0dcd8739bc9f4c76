"""The log on standard error."""

import pytest

SECRET = "sk-hunter2-hunter2"


@pytest.mark.parametrize(("flags", "env"), [(["--log", "debug"], {}), ([], {"MIDRUN_LOG": "DEBUG"})])
def test_it_explains_a_retry_and_quotes_nothing(rig, flags, env):
    rig.serve({"status": 503, "error": f"cannot take {SECRET}, or a private prompt"}, {"text": "a private reply"})
    client = rig.start(*flags, model=rig.model(apiKey=SECRET), env=env)
    assert "error" not in client.run("a private prompt")
    client.close()
    log = client.stderr.read_text()
    assert "error=provider status=503 transient=true" in log and "will retry the request" in log
    assert SECRET not in log and "private" not in log
    assert all(" session=" in line for line in log.splitlines())


def test_an_unknown_level_is_refused(rig):
    ended = rig.once(env={"MIDRUN_LOG": "loud"})
    assert ended.returncode == 1 and b"MIDRUN_LOG must be" in ended.stderr
