"""What is particular to a folder, or to Postgres."""

import asyncio
import contextlib
import json
import subprocess

import midrun
import pytest
from rig import Agent, Place, fails, on, read_until, texts, until
from servers import PASSWORD, Postgres, free_port


@pytest.fixture(scope="module")
def own_server():
    """One that tests may stop."""
    with contextlib.closing(Postgres()) as server:
        yield server


@pytest.fixture
async def fragile(own_server, tmp_path):
    place = Place(own_server.url(own_server.new_database()), tmp_path)
    async with place.stack:
        try:
            yield place
        finally:
            if not own_server.process:
                own_server.start()


@on("folder")
async def test_a_folder_has_one_process_and_ordinary_files(place):
    store = await place.worker(Agent())
    await store.get("chat").prompt("Hello")
    with fails("file_in_use"):
        await place.open()
    await store.close()

    [file] = place.location.glob("chat_*.jsonl")
    async with midrun.Session(model=Agent().model, session_file=file) as session:
        assert texts(session.messages) == ["Hello"]


@on("folder")
async def test_a_torn_index_loses_nothing_and_a_newer_one_is_refused(place):
    store = await place.worker(Agent())
    await store.get("chat").prompt("Hello")
    await store.close()
    index = place.location / "midrun.index"
    index.write_bytes(b"\xef\xbb\xbf" + index.read_bytes().replace(b"\n", b"\r\n\r\n") + b'{"id":"ha')
    store = await place.worker(Agent())
    await store.get("next").steer("Hello")
    await store.close()
    store = await place.open()
    assert [entry["id"] for entry in await store.list()] == ["next", "chat"]
    await store.close()

    index.write_text(json.dumps({"version": 2}) + "\n")
    with fails("store", "newer midrun"):
        await place.open()


@on("folder")
async def test_a_damaged_file_fails_only_its_own_session(place):
    store = await place.worker(Agent())
    await store.get("broken").prompt("Hello")
    await store.close()
    next(place.location.glob("broken_*")).write_text("no session\n")
    store = await place.worker(Agent())
    with fails("invalid_file", "broken_"):
        await store.get("broken").prompt("Hello")
    assert (await store.get("whole").prompt("Hello")).text == "here: Hello"
    assert await store.delete("broken")


@pytest.mark.parametrize(
    ("location", "options", "named"),
    [
        ("mysql://u:secret@db/app", {}, "postgres://"),
        ("postgresql+asyncpg://u:secret@db/app", {}, "postgres://"),
        ("", {}, "folder"),
        ("store", {"lease_ms": 0}, "lease_ms"),
        ("store", {"max_running": 0}, "max_running"),
        ("store", {"leese_ms": 1}, "leese_ms"),
        ("store", {"setup": print}, "session"),
        ("store", {"listen_url": "postgres://127.0.0.1"}, "folder"),
        ("postgres://127.0.0.1", {"schema": 'a"b'}, "schema"),
    ],
)
async def test_a_mistake_in_the_options_is_named_and_makes_nothing(tmp_path, monkeypatch, location, options, named):
    monkeypatch.chdir(tmp_path)
    with fails("invalid_options", named) as caught:
        midrun.SessionStore(location, **options)
    assert "secret" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_store_works_without_an_event_loop(tmp_path):
    with midrun.SessionStore(tmp_path, session=Agent().options) as store:
        assert store.get("chat").prompt("Hello").wait().text == "here: Hello"


async def test_a_wrong_password_appears_in_no_error(postgres):
    store = midrun.SessionStore(postgres.url(password="battery-staple"))
    for call in (store.ready(), store.list(), store.get("chat").steer("Hello")):
        with fails("store", "authentication failed") as caught:
            await call
        assert "battery-staple" not in f"{caught.value!r} {store!r}"
    await store.close()


async def test_a_database_that_is_down_at_the_start(own_server, fragile):
    with fails("store", "refused") as caught:
        async with midrun.SessionStore(f"postgres://midrun:{PASSWORD}@127.0.0.1:{free_port()}"):
            pass
    assert PASSWORD not in str(caught.value)

    own_server.stop()
    store = midrun.SessionStore(fragile.location, session=Agent().options)
    with fails("store"):
        await store.get("chat").prompt("Too early")
    own_server.start()
    assert texts((await store.get("chat").prompt("Hello")).messages) == ["Hello"]
    await store.close()


@on("postgres")
async def test_a_newer_schema_is_refused(place, postgres):
    await place.open()
    postgres.sql(f"update {place.options['schema']}.version set version = 2")
    with fails("store", "version 2, which a newer midrun made"):
        await place.worker(Agent())


@pytest.mark.parametrize("server", ["postgres", "pgbouncer"])
async def test_eight_workers_start_on_an_empty_database(request, postgres, server, tmp_path):
    place = Place(request.getfixturevalue(server).url(postgres.new_database()), tmp_path)
    async with place.stack:
        stores = await asyncio.gather(*[place.worker(Agent(steering_mode="all")) for _ in range(8)])
        await asyncio.gather(*[store.get("chat").submit(str(at), "steer") for at, store in enumerate(stores)])
        await stores[0].get("chat").settled()
        assert sorted(texts((await stores[0].get("chat").snapshot())["messages"])) == list("01234567")


async def test_an_outage_pauses_a_run_and_costs_no_lease(own_server, fragile):
    holder, other = Agent("holder"), Agent("other")
    store = await fragile.worker(holder, lease_ms=2000)
    remote = (await fragile.worker(other, lease_ms=2000)).get("chat")
    await store.get("chat").submit("use wait")
    await holder.started["chat"].wait()
    events, prompt = remote.events(), remote.prompt("use whoami", streaming_behavior="followUp")
    await remote.snapshot()

    own_server.stop()
    unknown = {}
    for text, chat in {"Local": store.get("chat"), "Remote": remote}.items():
        with fails("store", "unknown") as caught:
            await chat.follow_up(text)
        unknown[text] = caught.value.request_id
    holder.gate.set()
    await asyncio.sleep(1)  # with the failed calls, longer than the lease
    assert holder.calls == [("wait", "chat")]

    own_server.start()
    for text, request_id in unknown.items():
        await remote.follow_up(text, request_id=request_id)
    assert (await prompt).delivered
    await remote.prompt("End", streaming_behavior="steer")
    await remote.settled()
    messages = (await remote.snapshot())["messages"]
    assert sorted(texts(messages)) == ["End", "Local", "Remote", "use wait", "use whoami"]
    assert texts(messages, "toolResult")[0] == "waited"
    assert holder.calls == [("wait", "chat"), ("whoami", "chat")]
    await read_until(events, "snapshot")
    await read_until(events, "snapshot")


async def test_cut_connections_fail_no_call(own_server, fragile):
    chat = (await fragile.served(Agent())).get("chat")
    for turn in range(3):
        assert (await chat.prompt(str(turn))).text == f"here: {turn}"
        own_server.cut_connections()


async def test_connections_do_not_grow_with_sessions(own_server, fragile):
    agent = Agent()
    store = await fragile.worker(agent)
    await asyncio.gather(*[store.get(f"s{number}").submit("use wait") for number in range(100)])
    await until(lambda: len(agent.calls) == 100)
    count = "select count(*) from pg_stat_activity where application_name = 'midrun'"
    assert int(own_server.sql(count)) <= 7
    await store.close()
    await until(lambda: own_server.sql(count) == "0")


@on("postgres")
async def test_a_tool_turn_takes_at_most_three_commits_of_a_steady_size(place, postgres):
    turns, turn = 60, {"tool_calls": [{"name": "whoami", "arguments": {}}]}
    options = Agent().options("", {}) | {"model": midrun.ScriptedModel([turn] * turns + ["Done"])}
    await (await place.open(session=options)).get("chat").prompt("Go")
    schema = place.options["schema"]
    assert int(postgres.sql(f"select commits from {schema}.sessions")) <= 3 * turns
    assert int(postgres.sql(f"select max(length(body)) from {schema}.changes")) < 4000


@on("pgbouncer")
async def test_behind_a_pooler_a_direct_url_carries_the_notifications(place, postgres):
    store = await place.served(Agent(), listen_url=postgres.url())
    await until(lambda: int(postgres.sql("select count(*) from pg_locks where locktype = 'advisory'")) >= 2)
    assert (await store.get("chat").prompt("Hello")).text == "here: Hello"
    assert postgres.sql(f"select is_called from {place.options['schema']}.mail_place_seq") == "f"


async def test_sslmode_is_honoured(postgres, tmp_path):
    def certificate(name, *options):
        key, out = tmp_path / f"{name}.key", tmp_path / f"{name}.pem"
        new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        subprocess.run([*new, "-keyout", key, "-out", out, "-subj", f"/CN={name}", *options], check=True, stderr=-3)
        return out

    async def connects(url):
        try:
            async with midrun.SessionStore(url):
                return True
        except midrun.MidrunError as error:
            assert error.code == "store"
            return False

    ours, theirs = certificate("ours"), certificate("theirs")
    extensions = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
    certificate("server", "-CA", ours, "-CAkey", tmp_path / "ours.key", *extensions)
    assert not await connects(f"{postgres.url()}?sslmode=require")

    with contextlib.closing(Postgres()) as server:
        server.stop()
        data = server.folder / "data"
        for source, name in {"server.pem": "server.crt", "server.key": "server.key"}.items():
            (data / name).write_bytes((tmp_path / source).read_bytes())
            (data / name).chmod(0o600)
            server.own(data / name)
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 md5\n")
        server.settings["ssl"] = "on"
        server.start()
        by_address, by_name = server.url(), server.url().replace("127.0.0.1", "localhost")
        expected = {
            by_address: True,
            f"{by_address}?sslmode=disable": False,
            f"{by_address}?sslmode=require": True,
            f"{by_address}?sslmode=require&sslrootcert={theirs}": False,
            f"{by_address}?sslmode=verify-ca&sslrootcert={ours}": True,
            f"{by_address}?sslmode=verify-full&sslrootcert={ours}": False,
            f"{by_name}?sslmode=verify-full&sslrootcert={ours}": True,
            f"{by_name}?sslmode=verify-full": False,
        }
        assert {url: await connects(url) for url in expected} == expected
