"""Exits, signals and forks, each in a process of its own."""

import os
import sys
from pathlib import Path

import pytest
from helpers import run_program

EXITS = 200 if os.environ.get("MIDRUN_STRESS") else 5
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")

STREAMING = """
        streaming = threading.Event()
        session = midrun.Session(model=midrun.ScriptedModel(["word " * 200_000]))
        session.subscribe(lambda event: midrun.text_delta(event) and (print(end="."), streaming.set()))
"""
WAYS_TO_LEAVE = [
    """
        session.submit("go")
        streaming.wait()
    """,
    """
        async def main():
            asyncio.create_task(session.prompt("go"))
            await asyncio.to_thread(streaming.wait)
        asyncio.run(main())
    """,
    """
        async def main():
            session.submit("go")
            await asyncio.to_thread(streaming.wait)
        asyncio.run(main())
    """,
    """
        threading.Thread(target=session.prompt_sync, args=["go"], daemon=True).start()
        streaming.wait()
        sys.exit()
    """,
    """
        async def endless(request):
            while True:
                yield "word"
        session.set_model(endless)
        session.submit("go")
        streaming.wait()
    """,
]


@pytest.mark.timeout(900)
def test_exit_in_mid_stream():
    for count in range(EXITS):
        assert run_program(STREAMING + WAYS_TO_LEAVE[count % len(WAYS_TO_LEAVE)]).startswith(".")


def test_import_starts_nothing_and_a_stuck_tool_delays_no_exit():
    program = """
        print(threading.active_count())
        started = threading.Event()
        def stuck():
            started.set()
            threading.Event().wait()
        session = midrun.Session(model=midrun.ScriptedModel([{"tool_calls": [{"name": "stuck"}]}]), tools=[stuck])
        async def main():
            asyncio.create_task(session.prompt("go"))
            await asyncio.to_thread(started.wait)
        asyncio.run(main())
    """
    assert run_program(program) == "1\n"


@posix
@pytest.mark.parametrize("wait", ["session.prompt_sync('go')", "asyncio.run(session.prompt('go'))"])
def test_ctrl_c_aborts_and_the_session_goes_on(wait):
    program = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = midrun.Session(model=midrun.ScriptedModel([{{"text": "so", "hang": True}}, "again", "and again"]))
        def press(event):
            if midrun.text_delta(event) == "so":
                session.follow_up("kept")
                os.kill(os.getpid(), signal.SIGINT)
        session.subscribe(press)
        try:
            {wait}
        except KeyboardInterrupt:
            session.settled().wait()
            print(session.messages[-1]["stopReason"], session.clear_queue()["followUp"])
        print(session.prompt_sync("go on").text)
    """
    assert run_program(program) == "aborted ['kept']\nagain\n"


@posix
@pytest.mark.parametrize(("before", "in_child"), [("", "one"), ("session.prompt_sync('go')", "forked True")])
def test_fork(before, in_child):
    program = f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        session = midrun.Session(model=midrun.ScriptedModel(["one", "one"]))
        {before}
        if child := os.fork():
            print(os.waitpid(child, 0)[1], session.prompt_sync("go").text)
        else:
            try:
                print(session.prompt_sync("go").text)
            except midrun.MidrunError as error:
                print(error.code, "spawn" in str(error))
    """
    assert run_program(program) == f"{in_child}\n0 one\n"


@posix
def test_a_forked_child_cannot_write_to_its_parents_file(tmp_path):
    program = f"""
        options = dict(model=midrun.ScriptedModel([]), session_file={str(tmp_path / "session.jsonl")!r})
        session = midrun.Session(**options)
        if os.fork() == 0:
            own = open({str(tmp_path / "own")!r}, "w")  # may get the number that the session file had
            for attempt in (lambda: session.steer("child"), lambda: midrun.Session(**options)):
                try:
                    attempt()
                except midrun.MidrunError as error:
                    print(error.code, "after the fork" in str(error), flush=True)
            del session
            os.fstat(own.fileno())
            os._exit(0)
        assert os.wait()[1] == 0
        session.steer("parent")
        session.close().wait()
        print(midrun.Session(**options).queue["steering"])
    """
    assert run_program(program) == "store True\nfile_in_use False\n['parent']\n"


@posix
def test_a_files_lock_ends_with_its_owner_though_a_fork_lives_on(tmp_path):
    program = f"""
        options = dict(model=midrun.ScriptedModel([]), session_file={str(tmp_path / "session.jsonl")!r})
        (started, starting), (ended, ending) = os.pipe(), os.pipe()
        if os.fork() == 0:
            session = midrun.Session(**options)
            session.steer("kept")
            if os.fork() == 0:
                os.close(ending)
                os.write(starting, b".")
                os.read(ended, 1)
            os._exit(0)
        os.wait()
        os.read(started, 1)
        print(midrun.Session(**options).queue["steering"])
    """
    assert run_program(program) == "['kept']\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_importing_leaves_the_process_its_huge_pages():
    def setting(process):
        return [line for line in Path(f"/proc/{process}/status").read_text().splitlines() if "THP_enabled" in line]

    assert "midrun._native" in sys.modules
    assert setting("self") == setting(os.getppid())
