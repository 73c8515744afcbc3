"""Tells which of the two stores a file belongs to."""

from collections.abc import Iterable

from gateway.formats.reasonix import events, message_list
from gateway.formats.reasonix.frames import MAGIC
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Transcript


def recognises(file: SourceFile) -> bool:
    return _is_log(file) or message_list.recognises(file)


def read(file: SourceFile) -> Iterable[Transcript]:
    return events.read(file) if _is_log(file) else message_list.read(file)


def _is_log(file: SourceFile) -> bool:
    # The first record may be the one that is damaged.
    return file.head.startswith(MAGIC) or (file.path.name == "events.frames" and MAGIC in file.head)
