"""A real Postgres on loopback."""

import itertools
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from tests.programs import IS_ROOT, UNPRIVILEGED, conda_prefix, free_port, memory_folder
from tests.sites import eventually

PASSWORD = "canary-database-password"


class Postgres:
    def __init__(self, folder):
        self.bin, self.folder, self.port = conda_prefix("postgresql=17") / "bin", folder, free_port()
        self._numbers, self._server = itertools.count(1), None
        self._options = {"cwd": folder, "env": {"PATH": os.environ["PATH"]}, **UNPRIVILEGED}
        settings = ["--username=nitless", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run([self.bin / "initdb", *settings, "data"], check=True, capture_output=True, **self._options)

    def start(self):
        settings = ["-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-c", "shared_buffers=32MB", "-c", "fsync=off"]
        with (self.folder / "output").open("ab") as log:
            self._server = subprocess.Popen(
                [self.bin / "postgres", "-D", "data", *settings], stdout=log, stderr=log, **self._options
            )

        def is_up():
            assert self._server.poll() is None, (self.folder / "output").read_text()
            with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
                return True

        eventually(is_up)

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def url(self, name):
        return f"postgresql://nitless:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"service{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="postgres-", dir=memory_folder(), ignore_cleanup_errors=True) as folder:
        if IS_ROOT:
            os.chown(folder, UNPRIVILEGED["user"], UNPRIVILEGED["group"])
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server
