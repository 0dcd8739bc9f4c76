"""Real Postgres and PgBouncer servers on loopback, in a temporary folder.

As a program, `servers.py COMMAND...` runs a command with their URLs in MIDRUN_POSTGRES and MIDRUN_PGBOUNCER.
"""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

PASSWORD = "correct-horse"
# Neither server runs as root.
USER = "nobody" if os.geteuid() == 0 else None
START_SECONDS = 120
TOOLS = Path(__file__).parents[2] / "build/tools/bin"


def program(name: str) -> str:
    """Debian keeps the servers off PATH."""
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1], TOOLS]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        raise RuntimeError(f"{name} is missing: run tests/install-tools")
    return found


def free_port() -> int:
    """One below the range of outgoing connections, so that nothing takes it while a server restarts."""
    for port in range(20000 + os.getpid() * 7 % 10000, 32000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _given:
                _given.add(port)
                return port
    raise RuntimeError("there is no free port")


_given: set[int] = set()


def wait_until(reached: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not reached():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.05)


class Server:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="midrun-server-"))
        self.port = free_port()
        self.process: subprocess.Popen[bytes] | None = None
        self.own(self.folder)

    def own(self, path: Path) -> None:
        if USER:
            shutil.chown(path, USER)

    def launch(self, *command: str) -> None:
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, user=USER, cwd=self.folder, stdout=log, stderr=log)

        def answers() -> bool:
            assert self.process
            if self.process.poll() is not None:
                raise RuntimeError((self.folder / "log").read_text()[-2000:])
            return subprocess.run([program("pg_isready"), "-qd", self.url()], check=False).returncode == 0

        wait_until(answers, f"{command[0]} did not start")

    def url(self, database: str = "postgres", password: str = PASSWORD) -> str:
        return f"postgresql://midrun:{password}@127.0.0.1:{self.port}/{database}"

    def stop(self) -> None:
        """To Postgres this signal means: quit at once, and recover from the log at the next start."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT if isinstance(self, Postgres) else signal.SIGKILL)
            self.process.wait()
            self.process = None

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    def __init__(self, **settings: object) -> None:
        super().__init__()
        self.settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}
        self._databases = itertools.count(1)
        secret = self.folder / "password"
        secret.write_text(PASSWORD)
        options = [
            "--username=midrun",
            f"--pwfile={secret}",
            "--auth=md5",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]
        subprocess.run(
            [program("initdb"), *options, "data"], user=USER, cwd=self.folder, check=True, capture_output=True
        )
        self.start()

    def start(self) -> None:
        self.launch(program("postgres"), "-D", "data", *(f"--{name}={value}" for name, value in self.settings.items()))

    def sql(self, statement: str, database: str = "postgres") -> str:
        command = [program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self.url(database)]
        done = subprocess.run(command, input=statement, text=True, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def new_database(self) -> str:
        name = f"test_{next(self._databases)}"
        self.sql(f"create database {name}")
        return name

    def cut_connections(self) -> None:
        self.sql("select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'midrun'")


class PgBouncer(Server):
    """In transaction mode, in front of every database of that server."""

    def __init__(self, postgres: Postgres) -> None:
        super().__init__()
        (self.folder / "users").write_text(f'"midrun" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = md5\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 4\n"
            "server_idle_timeout = 2\nserver_login_retry = 1\n"
        )
        self.launch(program("pgbouncer"), "pgbouncer.ini")


@contextlib.contextmanager
def both() -> Iterator[tuple[Postgres, PgBouncer]]:
    with contextlib.closing(Postgres()) as postgres, contextlib.closing(PgBouncer(postgres)) as pooler:
        yield postgres, pooler


if __name__ == "__main__":
    with both() as (postgres, pooler):
        variables = {"MIDRUN_POSTGRES": postgres.url(), "MIDRUN_PGBOUNCER": pooler.url()}
        status = subprocess.run(sys.argv[1:], env=os.environ | variables, check=False).returncode
    sys.exit(status)
