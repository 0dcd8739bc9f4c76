"""A session file under a size limit, and between processes."""

import resource

from rig import RUST_SUBJECT
from subject import poll, release


def leave_room(client, path, room):
    limit = resource.RLIM_INFINITY if room is None else path.stat().st_size + room
    resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))


def test_a_failed_write_fails_its_call_and_changes_nothing(rig):
    client = rig.start("--session", rig.session_file)
    client.ask("steer", message="kept", messageId="a")
    before = rig.session_file.read_bytes()
    leave_room(client, rig.session_file, 20)
    for kind in ("steer", "prompt", "edit_queued", "withdraw_queued", "clear_queue", "interrupt"):
        message_id = "a" if kind.endswith("queued") else "b"
        assert client.refusal(kind, message="refused", messageId=message_id).startswith("store")
    assert (rig.session_file.read_bytes(), client.ask("get_queue")["steering"]) == (before, ["kept"])

    leave_room(client, rig.session_file, None)
    client.ask("steer", message="again", messageId="b")
    client.kill()
    assert rig.start("--session", rig.session_file).ask("get_queue")["steering"] == ["kept", "again"]


def test_a_failed_write_fails_the_run_and_the_session_goes_on(rig):
    provider = rig.serve({"calls": ["a"]})
    config = rig.kit_config(provider)
    client = rig.launch([RUST_SUBJECT], config)
    client.ask("prompt", message="start")
    poll((rig.folder / "started" / "a").exists, "the call")
    client.ask("steer", message="kept")
    leave_room(client, rig.session_file, 20)
    release(rig.folder, "a", "done")
    assert client.settled()["error"]["code"] == "store"
    assert client.ask("get_queue")["steering"] == ["kept"]

    leave_room(client, rig.session_file, None)
    client.ask("continue")
    assert "error" not in client.settled()
    assert client.texts("user") == ["start", "kept"] and not provider.rejected
    messages = client.messages()
    client.kill()
    assert rig.launch([RUST_SUBJECT], config).messages() == messages


def test_a_second_opener_is_refused_until_the_first_dies(rig):
    first = rig.start("--session", rig.session_file)
    first.ask("steer", message="mine")
    before = rig.session_file.read_bytes()
    link = rig.folder / "link.jsonl"
    link.symlink_to(rig.session_file)
    for path in (rig.session_file, link):
        said = rig.failure("--config", rig.config(), "--session", path)
        assert "in use" in said and "file_in_use" in said and ".jsonl" in said
    assert (rig.session_file.read_bytes(), rig.session_file.stat().st_mode & 0o777) == (before, 0o600)
    first.kill()
    assert rig.start("--session", link).ask("get_queue")["steering"] == ["mine"]
