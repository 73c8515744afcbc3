"""What Cline's two stores share."""

from collections.abc import Iterator
from contextlib import suppress

from gateway.formats.errors import SourceError
from gateway.formats.json_document import JsonDocument
from gateway.formats.json_lines import Json
from gateway.formats.messages import fitted
from gateway.formats.openai_list import Entries
from gateway.formats.source_file import SourceFile


def entries(file: SourceFile) -> Iterator[tuple[int, int, Json]]:
    """Each message with its line and its index in the list. Cline's own fields are in its `meta`."""
    document, ids = JsonDocument(file), set[str]()
    listed = Entries(file, document if document.find_list() else ())
    for line, message in listed:
        if message["id"] in ids:  # A reply has the provider's id for it, and some providers repeat those.
            message["id"] = fitted(f"{message['id']}~{listed.number}")
        ids.add(message["id"])
        yield line, listed.number, message
    if file.cut_line:  # The messages after the cut must not be taken for ones that Cline has removed.
        file.skip(file.cut_line, "the list is cut off here")
        file.cut_line = None


def first_message(file: SourceFile) -> Json | None:
    with suppress(SourceError):
        return next((message for _, _, message in entries(SourceFile(file.path))), None)
    return None
