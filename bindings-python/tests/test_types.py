import dataclasses
import typing

import midrun
from helpers import ROOT, run_python
from midrun import _spelling


def test_the_generated_types_match_the_schema():
    generated = run_python(ROOT / "bindings-python" / "generate_types.py")
    kept = (ROOT / "bindings-python" / "python" / "midrun" / "types.py").read_text("utf-8")
    assert generated == kept, "run bindings-python/generate_types.py --write"


def test_the_result_classes_have_every_field_of_the_wire():
    for own, wire in [(midrun.Outcome, midrun.types.Outcome), (midrun.AgentRecord, midrun.types.AgentRecord)]:
        assert {_spelling.camel(field.name) for field in dataclasses.fields(own)} == set(typing.get_type_hints(wire))


def test_every_public_name_is_there():
    assert all(getattr(midrun, name) for name in midrun.__all__)
