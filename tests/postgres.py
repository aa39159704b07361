"""A throwaway PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support import free_port, program


class PostgresServer:
    def __init__(self, durable=False):
        self.durable = durable

    def __enter__(self):
        self.pg_ctl = program("pg_ctl", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self.folder, self.port = Path(tempfile.mkdtemp()), free_port()
        if self.user:
            shutil.chown(self.folder, self.user)
        self._control("initdb", "-o", "--auth=trust --username=postgres --encoding=UTF8 --no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-c fsync={self.durable} -h 127.0.0.1 -p {self.port} -k {self.folder}"
        self._control("start", "-l", self.folder / "log", "-o", options)

    def stop(self):
        self._control("stop", "-m", "fast")

    def create_database(self, name):
        server = f"postgresql://postgres@127.0.0.1:{self.port}"
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _control(self, *arguments):
        command = [self.pg_ctl, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
