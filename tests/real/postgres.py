"""PostgreSQL with pgvector, on loopback and behind a password."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support import Process, reserve_port

from .servers import TIME_LIMIT_S, environment, program

PASSWORD = "opensesame-0123"
NOBODY = 65534


class Postgres:
    def __init__(self, folder: Path) -> None:
        self.port = reserve_port()
        self.url = f"postgresql://shop:{PASSWORD}@localhost:{self.port}/postgres"
        self._programs = Path(program("postgres")).parent
        self._options: dict[str, Any] = {"cwd": folder, "env": environment(folder) | {"PGPASSWORD": PASSWORD}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            os.chown(folder, NOBODY, NOBODY)
            self._options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        (folder / "password").write_text(PASSWORD)
        self._run(
            "initdb", "--pgdata=data", "--username=shop", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"
        )
        self.start()

    def _run(self, name: str, *args: str) -> str:
        return str(
            subprocess.check_output([self._programs / name, *args], text=True, timeout=TIME_LIMIT_S, **self._options)
        )

    def start(self) -> None:
        argv = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "", "-F"]
        self.process = Process(argv, **self._options)
        self.process.wait_for_output("ready to accept connections", "stderr", TIME_LIMIT_S)

    def stop(self) -> None:
        self.process.stop(signal.SIGINT)

    def ask(self, sql: str) -> list[str]:
        return self._run("psql", "--no-align", "--tuples-only", "--quiet", "--command", sql, self.url).splitlines()


@contextmanager
def postgres() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as folder:
        database = Postgres(Path(folder))
        try:
            yield database
        finally:
            database.stop()
