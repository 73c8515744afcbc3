"""Merging the annotations of a JSON export with those that are here. No I/O."""

from collections import defaultdict

import msgspec

from gateway.sessions.redaction.target import MARK
from gateway.sessions.redaction.traces import is_redaction_of, may_be_redacted
from persistence.schema.events import Annotate
from persistence.schema.shapes import Object


class StoredAnnotations:
    """A key follows the export, unless it was ever set or removed here."""

    def __init__(self) -> None:
        self._texts: dict[str, bytes] = {}  # by message id
        self._changed_here = defaultdict[str, set[str]](set)
        self._export_seq = 0  # of the newest export that has changed any

    def add(self, data: Annotate) -> None:
        old, new = self._of(data.message_id), data.annotations
        if data.export_seq is msgspec.UNSET:
            self._changed_here[data.message_id] |= old.keys() ^ new.keys()
            self._changed_here[data.message_id] |= {key for key in old if _json(old[key]) != _json(new.get(key))}
        else:
            self._export_seq = max(self._export_seq, data.export_seq)
        self._texts[data.message_id] = _json(new)

    def change(self, message_id: str, exported: Object, export_seq: int) -> Annotate | None:
        """None if there is nothing to change. An older export must not undo what a newer one brought."""
        old, ours = self._of(message_id), self._changed_here.get(message_id, ())
        redacted = self.redacted_keys(message_id, exported)
        new = {key: value for key, value in exported.items() if key not in ours and key not in redacted}
        new |= {key: old[key] for key in (*sorted(ours), *redacted.values()) if key in old}
        if export_seq < self._export_seq or _json(new) == _json(old):
            return None
        return Annotate(message_id, new, export_seq)

    def redacted_keys(self, message_id: str, exported: Object) -> dict[str, str]:
        """Each key of the export that a redaction has changed here, in its name or its value, with its name here."""
        old, found = self._of(message_id), {}
        for key in old.keys() & exported.keys():
            text = _json(old[key])
            if may_be_redacted(text) and text != _json(exported[key]) and is_redaction_of(old[key], exported[key]):
                found[key] = key
        # Any unknown key may be the original of a renamed one. Comparing each pair would take too long.
        renamed = (key for key in old if MARK in key and key not in exported)
        return found | dict(zip((key for key in exported if key not in old), renamed, strict=False))

    def _of(self, message_id: str) -> Object:
        return msgspec.json.decode(self._texts.get(message_id, b"{}"), type=Object)


def _json(value: object) -> bytes:
    """Python takes `true` and `1` for equal, so values are compared as text."""
    return msgspec.json.encode(value, order="sorted")
