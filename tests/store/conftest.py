import contextlib
import itertools

import pytest
from rig import Place
from servers import PgBouncer, Postgres

_schemas = itertools.count(1)


@pytest.fixture(scope="session")
def postgres():
    with contextlib.closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    with contextlib.closing(PgBouncer(postgres)) as server:
        yield server


@pytest.fixture
async def place(request, tmp_path):
    """An empty store. A test may ask for just some locations, with `@on(...)`."""
    if request.param == "folder":
        place = Place(tmp_path / "store", tmp_path)
    else:
        server = request.getfixturevalue(request.param)
        place = Place(server.url(), tmp_path, schema=f"store_{next(_schemas)}")
    async with place.stack:
        yield place
