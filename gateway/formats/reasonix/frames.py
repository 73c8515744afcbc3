"""The binary log that Reasonix keeps today. Each record is a Zstandard frame of JSON, and counts as a line."""

import base64
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple
from zlib import crc32

import zstandard

from gateway.formats.errors import CannotResume
from gateway.formats.json_lines import Json, Place, mapping, parse_line
from gateway.formats.source_file import SourceFile, read_errors
from gateway.formats.values import iso_time
from persistence.files.reader import MAX_LINE

MAGIC = b"RX4F"
_HEAD = struct.Struct(">4sII")  # The magic number, and the record's length with and without compression.
_DIGEST = re.compile(r"[0-9a-f]{64}")
_SEARCH_BYTES = 64 * 1024


class Batch(NamedTuple):
    """Events that were written together. Reasonix discards a batch that has no end."""

    place: Place
    time: int | None
    events: list[tuple[int, Json]]


def batches(file: SourceFile, start: Place | None = None) -> Iterator[Batch]:
    batch = None
    for place, record in _records(file, start):
        kind = record.get("recordType")
        if kind == "batch/begin" and batch:  # The record that ended the last one was damaged.
            yield batch
        if kind == "batch/begin" or not batch:
            batch = Batch(place, iso_time(record.get("createdAt")) or None, [])
        if kind == "batch/event":
            batch.events.append((place[1], mapping(record.get("event"))))
        elif kind == "batch/end":
            yield batch
            batch = None


def payload_of(file: SourceFile, event: Json) -> Json:
    """A large one is in a pool beside the session's folder. Raises ValueError, with the cause, if it is bad."""
    if _DIGEST.fullmatch(digest := str(mapping(event.get("payloadRef")).get("digest"))):
        path = file.path.absolute().parent.parent / ".content-v1" / "objects" / digest[:2] / digest[2:4] / digest
        try:
            with path.open("rb") as pooled:
                text = pooled.read(MAX_LINE)
        except OSError as error:
            file.beside(path)  # An object never changes, so it needs watching only while it is missing.
            raise ValueError(f"its content is in {path}: {error.strerror}") from None
    else:
        text = base64.b64decode(str(event.get("payload", "")))
    if isinstance(payload := parse_line(text or b"{}"), str):
        raise ValueError(payload)
    return payload


def _records(file: SourceFile, start: Place | None) -> Iterator[tuple[Place, Json]]:
    offset, number, checksum = start or (0, 1, None)
    decompressor = zstandard.ZstdDecompressor()
    with read_errors(), file.path.open("rb") as log:
        log.seek(offset)
        while len(head := log.read(_HEAD.size)) == _HEAD.size:
            magic, length, full_length = _HEAD.unpack(head)
            data = log.read(length) if magic == MAGIC and max(length, full_length) <= MAX_LINE else b""
            if checksum not in (None, crc32(data)):
                raise CannotResume
            if record := _decoded(decompressor, data, full_length) if len(data) == length else None:
                yield [offset, number, crc32(data)], record
            elif not _seek_record(log, offset + 1):
                file.cut_line = number
                return
            else:
                file.skip(number, "the record is damaged")
            offset, number, checksum = log.tell(), number + 1, None
        if checksum is not None:
            raise CannotResume


def _decoded(decompressor: zstandard.ZstdDecompressor, data: bytes, full_length: int) -> Json | None:
    try:
        # Asking for one byte more makes it read on to the checksum.
        return mapping(parse_line(decompressor.stream_reader(data).read(full_length + 1))) if data else None
    except zstandard.ZstdError:
        return None


def _seek_record(log: BinaryIO, offset: int) -> bool:
    """Go to the first record from `offset` on, if there is one."""
    while True:
        log.seek(offset)
        piece = log.read(_SEARCH_BYTES + len(MAGIC))
        if (at := piece.find(MAGIC)) >= 0:
            log.seek(offset + at)
            return True
        if not piece:
            return False
        offset += _SEARCH_BYTES
