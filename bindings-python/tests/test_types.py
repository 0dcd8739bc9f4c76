import ast
import dataclasses
import graphlib
import typing

import midrun
from helpers import ROOT, run_python
from midrun import _records


def test_the_generated_types_match_the_schema():
    generated = run_python(ROOT / "bindings-python" / "generate_types.py")
    kept = (ROOT / "bindings-python" / "python" / "midrun" / "types.py").read_text("utf-8")
    assert generated == kept, "run bindings-python/generate_types.py --write"


def test_the_generated_methods_of_a_handle_match_the_session():
    generated = run_python(ROOT / "bindings-python" / "generate_handle.py")
    kept = (ROOT / "bindings-python" / "python" / "midrun" / "_handle_controls.py").read_text("utf-8")
    assert generated == kept, "run bindings-python/generate_handle.py --write"


def test_an_outcome_has_every_field_of_the_wire():
    names = {_records.camel(field.name) for field in dataclasses.fields(midrun.Outcome)}
    assert names == set(typing.get_type_hints(midrun.types.Outcome))


def test_no_module_imports_one_that_imports_it():
    """Imports for the type checker count too."""

    def imports(path):
        nodes = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)]
        return {node.module or name.name for node in nodes if node.level for name in node.names}

    modules = (ROOT / "bindings-python" / "python" / "midrun").glob("*.py")
    order = list(graphlib.TopologicalSorter({path.stem: imports(path) for path in modules}).static_order())
    assert order.index("_channel") < order.index("_session") < order.index("_supervisor")


def test_every_public_name_is_there():
    assert all(getattr(midrun, name) for name in midrun.__all__)
