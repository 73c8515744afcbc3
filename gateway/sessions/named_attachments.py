"""The attachments that a log names, for those who check or copy it."""

from collections.abc import Sequence

from persistence.schema.attachments import Detached, digest_in_link, digests_in, messages_in, urls_in
from persistence.schema.events import Event
from persistence.schema.lines import encode_stored


class NamedAttachments:
    def __init__(self) -> None:
        self.digests: set[str] = set()
        # Those that blocks need. Text may mention a link that never led anywhere, or that is another gateway's.
        self.needed: set[str] = set()

    def add(self, events: Sequence[Event]) -> None:
        if digests := digests_in(encode_stored(events)):
            self.digests |= digests
            messages = (message for event in events for message in messages_in(event.data))
            for url in {url for message in messages for url in urls_in(message.content)}:
                if digest := detached.digest if (detached := Detached.parse(url)) else digest_in_link(url):
                    self.needed.add(digest)
