"""The data export of a chat service: a zip, or its unpacked files, with every conversation of an account."""

import base64
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePosixPath
from urllib.parse import quote
from zipfile import BadZipFile, ZipFile

import msgspec
import orjson

from gateway.formats.attached import media_block, type_of_name
from gateway.formats.chat_tree import Chat, steps_of
from gateway.formats.errors import TOO_DEEP, SourceError, UnknownFormat
from gateway.formats.json_document import array_items
from gateway.formats.json_lines import Json
from gateway.formats.source_file import SourceFile, read_errors
from gateway.formats.steps import Message, Step, Transcript
from gateway.sessions.media_types import binary_type_of
from persistence.names import hash_of

_PART = re.compile(r"conversations(-\d+)?\.json")
_FILE_ID = re.compile(r"file[-_][A-Za-z0-9]+")  # A stored file's name begins with its id.
_FILE_FOLDERS = ("", "dalle-generations/", "user-*/", "*-*-*-*-*/*/")
_MESSAGE_FILE_BYTES = 32 * 2**20  # With more than this in Base64, the gateway would refuse the whole message.
_PIECE_BYTES = 256 * 1024
_ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, RuntimeError)  # The last is for passwords and unknown methods.


def attachment(id: object, name: object = None) -> Json:
    """The block for a file that a message names. It gives way to the file itself, if the export holds that."""
    return {"type": "data", "value": {"type": "missing-file", "id": id, "name": name}}


def source_link(url: str) -> str:
    """A citation in Markdown, named after its site."""
    site = re.sub(r"^\w+://(www\.)?|[^\w.-].*", "", url, flags=re.DOTALL)
    return f"([{site or 'source'}]({quote(url, safe='%/:?#@!$&*+,;=')}))"


def holds_conversations(file: SourceFile, *keys: str) -> bool:
    """Whether one of the first few items has all of these keys."""
    if not (_is_zip(file) or (file.head.startswith(b"[") and f'"{keys[0]}"'.encode() in file.head)):
        return False
    with closing(_Export(SourceFile(file.path))) as export:
        for part in export.parts:
            with suppress(SourceError, ValueError):
                for text in islice(array_items(export.pieces(part)), 5):
                    if isinstance(item := orjson.loads(text or b"0"), dict) and item.keys() >= set(keys):
                        return True
    return False


def read_export(file: SourceFile, chat_of: Callable[[bytes], Chat]) -> Iterator[Transcript]:
    """A bad conversation is reported under its number, because the whole export may be one line."""
    with closing(_Export(file)) as export:
        number, damage = 0, None
        for part in export.parts:
            try:
                for text in array_items(export.pieces(part)):
                    number += 1
                    try:
                        if transcript := export.transcript(number, text, chat_of):
                            yield transcript
                    except (msgspec.DecodeError, ValueError, RecursionError) as error:
                        file.skip(number, f"conversation {number}: {error}")
            except SourceError as error:
                damage = damage or SourceError(f"{part} cannot be read past conversation {number}: {error}")
        if damage:
            raise damage


def _is_zip(file: SourceFile) -> bool:
    return file.head.startswith(b"PK\x03\x04")


class _Export:
    def __init__(self, file: SourceFile) -> None:
        self._file = file
        try:
            with read_errors():
                self._zip = ZipFile(file.path) if _is_zip(file) else None
        except (*_ZIP_ERRORS, ValueError):
            raise UnknownFormat("it is a zip file that is damaged, or was not downloaded in full") from None

    def close(self) -> None:
        if self._zip:
            self._zip.close()

    @property
    def parts(self) -> list[str]:
        """In a folder, each part is found and imported as a file of its own."""
        if not self._zip:
            return [self._file.path.name]
        return sorted(name for name in self._zip.namelist() if _PART.fullmatch(PurePosixPath(name).name))

    def pieces(self, part: str) -> Iterator[bytes]:
        return self._unzipped(self._zip, part) if self._zip else self._file.pieces()

    def transcript(self, number: int, text: bytes | None, chat_of: Callable[[bytes], Chat]) -> Transcript | None:
        """There is none for a conversation that was deleted, of which an export may keep the empty shell."""
        if text is None:
            raise ValueError(TOO_DEEP)
        chat = chat_of(text)
        for cause in chat.left_out:
            self._file.skip(number, f"in conversation {number}, {cause}")
        if not any(node.messages for node in chat.nodes):
            return None

        def read(_: Json | None) -> Iterator[Step]:
            self._file.unknown_kinds.update(chat.unknown_kinds)
            for step in steps_of(chat, number):
                if isinstance(step, Message):
                    step = Message(number, step.message | {"content": self._with_files(step.message, number)})
                yield step

        header = msgspec.structs.replace(chat.header, snapshot=True)
        return Transcript(header, read, f"{hash_of(text.decode())}/{len(self._files)}", chat.modified_at)

    @cached_property
    def _files(self) -> dict[str, tuple[str, int]]:
        """The name and size of each stored file, by its id. Messages only pick from these, and can name no path."""
        if self._zip:
            found = [(member.filename, member.file_size) for member in self._zip.infolist() if not member.is_dir()]
        else:
            paths = (path for folder in _FILE_FOLDERS for path in self._file.path.parent.glob(f"{folder}file[-_]*"))
            found = [(str(path), path.stat().st_size) for path in paths if path.is_file() and not path.is_symlink()]
        return {id[0]: (name, size) for name, size in sorted(found) if (id := _FILE_ID.match(Path(name).name))}

    def _with_files(self, message: Json, number: int) -> list[Json]:
        room = _MESSAGE_FILE_BYTES

        def filled(block: Json) -> Json:
            nonlocal room
            match block:
                case {"type": "tool-result", "content": content}:
                    return block | {"content": list(map(filled, content))}
                case {"value": {"type": "missing-file", "id": str(id), "name": name}} if id in self._files:
                    stored, size = self._files[id]
                    try:
                        if size > room:
                            raise SourceError(f"a message can have {_MESSAGE_FILE_BYTES >> 20} MiB of files")
                        room -= size
                        return _block_for(self._content(stored), name, Path(stored).name)
                    except SourceError as error:
                        self._file.skip(number, f"in conversation {number}, the file {Path(stored).name}: {error}")
            return block

        return list(map(filled, message["content"]))

    def _content(self, name: str) -> bytes:
        if self._zip:
            return b"".join(self._unzipped(self._zip, name))
        with read_errors():
            return self._file.beside(Path(name)).path.read_bytes()

    @staticmethod
    def _unzipped(archive: ZipFile, name: str) -> Iterator[bytes]:
        try:
            with read_errors(), archive.open(name) as member:
                yield from iter(partial(member.read, _PIECE_BYTES), b"")
        except _ZIP_ERRORS as error:
            raise SourceError(f"it cannot be unzipped: {error}") from None


def _block_for(content: bytes, name: str | None, stored_name: str) -> Json:
    """Newer exports end every file's name with `.dat`, so its content has the first say on its type."""
    media_type = binary_type_of(content) or type_of_name(name or stored_name)
    return media_block(media_type, base64.b64encode(content).decode(), name)
