import re
import sys

import pytest
from helpers import ROOT, run_python

EXAMPLES = ROOT / "examples" / "python"


def test_steer():
    output = run_python(EXAMPLES / "steer.py")
    assert "scripted model" in output and "steer: queued" in output and "after 7 messages" in output


def test_the_demo_shows_where_each_message_landed():
    output = run_python(EXAMPLES / "demo.py")
    assert "scripted model" in output
    assert output.index("model   Heard") < output.index("tool    events is migrated")
    assert re.search(r"5\. user .*<- the steer.*\n.*\n +7\. custom .*\n.*\n +9\. user .*<- the follow-up", output)


def test_fan_out():
    output = run_python(EXAMPLES / "fan_out.py")
    assert (output.count("completed"), output.count("timeouts included")) == (3, 1)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the conformance kit needs Python 3.11")
def test_a_vendors_sdk_as_the_model(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests" / "conformance")
    from dialects import OpenAI
    from model_server import ModelServer

    def script(messages):
        if messages[-1].role == "tool":
            return {"text": f"It is {messages[-1].text}."}
        return {"calls": [{"id": "1", "tool": "add", "arguments": '{"a": 2, "b": 3}'}]}

    with ModelServer(OpenAI, script) as server:
        variables = {"OPENAI_BASE_URL": server.base_url, "OPENAI_API_KEY": "test-key"}
        assert run_python(EXAMPLES / "vendor_sdk.py", "scripted", "Add.", **variables) == "It is 5.\n30 tokens\n"
