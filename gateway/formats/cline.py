"""Not written yet."""

from gateway.formats.source_file import SourceFile


def recognises(file: SourceFile) -> bool:
    return False
