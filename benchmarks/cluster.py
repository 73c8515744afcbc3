"""A PostgreSQL server of our own, on loopback, for the soak and the tests."""

import glob
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# PostgreSQL refuses to run as root.
USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def find_programs() -> Path | None:
    if chosen := os.environ.get("POSTGRES_BIN"):
        return Path(chosen)
    on_path = shutil.which("initdb")
    installed = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True), *filter(None, [on_path])]
    return Path(installed[0]).parent if installed else None


class Cluster:
    def __init__(self, programs: Path, folder: str, primary: "Cluster | None" = None) -> None:
        self._programs, self._folder, self.data = programs, folder, Path(folder, "data")
        if USER:
            shutil.chown(folder, USER)
        self.port = free_port()
        if primary:
            source = f"--dbname=postgresql://postgres@127.0.0.1:{primary.port}"
            self._run("pg_basebackup", source, "--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "-N")
        else:
            self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync", "data")

    def start(self) -> None:
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log", f"--options={options}")

    def stop(self) -> None:
        """As a crash would: with no checkpoint."""
        self._run("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=immediate")

    def promote(self) -> None:
        self._run("pg_ctl", "promote", "--wait", "--pgdata=data")

    def make_synchronous(self) -> None:
        """Make each commit wait for the standby, which must be running."""
        self._ask("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self._ask("SELECT pg_reload_conf()")
        deadline = time.monotonic() + 30
        while self._ask("SELECT sync_state FROM pg_stat_replication") != "sync":
            if time.monotonic() > deadline:
                raise TimeoutError("the standby did not become synchronous")
            time.sleep(0.05)

    def new_database(self) -> str:
        name = f"test_{secrets.token_hex(6)}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self.port}", "--username=postgres", name)
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def _ask(self, statement: str) -> str:
        server = f"--dbname=postgresql://postgres@127.0.0.1:{self.port}"
        command: list[str | Path] = [self._programs / "psql", server, "-XAt", f"--command={statement}"]
        return subprocess.check_output(command, cwd=self._folder, text=True).strip()

    def _run(self, program: str, *arguments: str) -> None:
        command: list[str | Path] = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=USER, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def temporary_cluster(programs: Path, primary: Cluster | None = None) -> Iterator[Cluster]:
    """With a `primary`, it is a standby of that."""
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(programs, folder, primary)
        cluster.start()
        try:
            yield cluster
        finally:
            if Path(folder, "data", "postmaster.pid").exists():  # It may have been stopped already.
                cluster.stop()
