"""Owning a data folder: its lock, its token, and the note that tells local programs where its gateway is."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from persistence.files.folder import Folder

WAIT_SECONDS = 0.1  # between two tries for the lock
GIVE_UP_SECONDS = 10  # after the first try
_NOTE = "gateway.json"
# A guest is a reader that can start again if it is cut off, so it may use the gateway inside another command. It makes
# this file empty, and the command writes its address there.
GUEST_NOTE = "guest.json"


class CannotServe(Exception):
    """The gateway cannot start, for a reason that its user can put right."""


class FolderInUse(CannotServe):
    pass


class Address(msgspec.Struct):
    url: str
    token: str
    pid: int


def default_folder() -> Path:
    import platformdirs

    return platformdirs.user_data_path("sessiongate", appauthor=False)


@contextmanager
def own(data: Path) -> Iterator[None]:
    """Hold the folder's lock. The system lets go of it if the process dies."""
    import filelock

    lock = filelock.FileLock(data / "gateway.lock", thread_local=False)
    try:
        if not data.is_dir():
            data.parent.mkdir(parents=True, exist_ok=True)
            Folder(data).make_folder(data)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise FolderInUse(f"the data folder {data} is in use by another sessiongate") from None
    except OSError as error:
        raise CannotServe(f"cannot use {data} as the data folder: {error.strerror}") from None
    try:
        _withdraw(data)
        yield
    finally:
        _withdraw(data)
        lock.release()


def kept_token(data: Path) -> str:
    path = data / "token"
    try:
        if path.exists() and (token := path.read_text("utf-8-sig").strip()):
            return token
        token = secrets.token_urlsafe(32)
        Folder(data).write_file(path, [f"{token}\n".encode()])
    except (OSError, UnicodeError) as error:
        raise CannotServe(f"cannot keep a token in {path}: {error}") from None
    return token


def announce(data: Path, address: Address, note: str = _NOTE) -> None:
    Folder(data).write_file(data / note, [msgspec.json.encode(address)])


def announced(data: Path, note: str = _NOTE) -> Address | None:
    """Only to be believed while the folder is in use: a killed gateway leaves its note behind."""
    try:
        return msgspec.json.decode((data / note).read_bytes(), type=Address)
    except (OSError, msgspec.DecodeError):
        return None


def running_gateway(data: Path) -> Address | None:
    """The gateway that is serving the folder now. The note of one that was killed is cleared away."""
    if not announced(data):
        return None
    try:
        with own(data):
            return None
    except FolderInUse:
        return announced(data)


def ask_as_guest(data: Path) -> Address | None:
    """Where a guest can call the folder's owner. If that is a command which is not listening yet, this asks it to."""
    if address := announced(data) or announced(data, GUEST_NOTE):
        return address
    with suppress(OSError):  # The owner may be replacing the note at this moment.
        (data / GUEST_NOTE).touch(0o600)
    return None


def _withdraw(data: Path) -> None:
    for note in (_NOTE, GUEST_NOTE):
        with suppress(OSError):
            (data / note).unlink()
