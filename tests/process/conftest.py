import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "conformance"))
pytest.register_assert_rewrite("rig")


@pytest.fixture
def rig(tmp_path):
    from rig import Rig

    with ExitStack() as stack:
        yield Rig(tmp_path, stack)
