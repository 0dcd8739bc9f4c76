import gc
import warnings

import pytest


@pytest.fixture(autouse=True)
def no_warnings():
    """A coroutine that was never awaited, or a socket left open, fails the test that caused it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
        gc.collect(1)
    assert [str(warning.message) for warning in caught] == []
