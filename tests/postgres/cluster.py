"""A PostgreSQL server of the tests' own, on loopback."""

import glob
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

# PostgreSQL refuses to run as root.
USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _programs():
    if chosen := os.environ.get("POSTGRES_BIN"):
        return Path(chosen)
    on_path = shutil.which("initdb")
    installed = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True), *filter(None, [on_path])]
    return Path(installed[0]).parent if installed else None


class Cluster:
    def __init__(self, programs, folder, primary=None):
        self._programs, self._folder, self.data = programs, folder, Path(folder, "data")
        if USER:
            shutil.chown(folder, USER)
        self.port = free_port()
        if primary:
            source = f"--dbname=postgresql://postgres@127.0.0.1:{primary.port}"
            self._run("pg_basebackup", source, "--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "-N")
        else:
            self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync", "data")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log", f"--options={options}")

    def stop(self):
        """As a crash would: with no checkpoint."""
        self._run("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=immediate")

    def promote(self):
        self._run("pg_ctl", "promote", "--wait", "--pgdata=data")

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self.port}", "--username=postgres", name)
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=USER, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_cluster(primary=None):
    """With a `primary`, it is a standby of that."""
    if not (programs := _programs()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's initdb was not found")
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(programs, folder, primary)
        cluster.start()
        try:
            yield cluster
        finally:
            if Path(folder, "data", "postmaster.pid").exists():  # A test that fails may leave it stopped.
                cluster.stop()
