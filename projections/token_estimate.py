"""About how many tokens a model will count. Each model has its own tokeniser, so this aims a little high for all."""

import string
from collections.abc import Callable, Mapping

from persistence.schema.attachments import Detached, digest_in_link
from persistence.schema.events import encode
from persistence.schema.messages import (
    Block,
    Data,
    File,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    WithUrl,
    missing_result,
)
from projections.block_text import text_of_data
from projections.context import placeholder, shows_attachments

MESSAGE_TOKENS = 5  # for the marks that a chat template puts around a message
_TOOL_TOKENS = 12  # for those around a call or a result, with the call's id
_IMAGE_TOKENS = 1200
_TEXT_BYTES_A_TOKEN = 3
_OTHER_BYTES_A_TOKEN = 30  # of a PDF or a recording

# Quarters of a token for a byte of UTF-8. Prose is mostly lower case, which joins into long tokens. Capitals, digits
# and punctuation do not, and code, hashes and Base64 have more of them. Beyond ASCII, only a first byte counts.
_QUARTERS = {
    1: (string.ascii_lowercase + " ").encode(),
    2: bytes([*b"\t\r\n", *range(0xC0, 0xE0)]),
    3: string.punctuation.encode(),
    4: (string.ascii_uppercase + string.digits).encode() + bytes([*range(9), *range(14, 32), *range(0xE0, 0xF0)]),
    12: bytes(range(0xF0, 0x100)),
}
_WEIGHTS = bytes(next((weight for weight, some in _QUARTERS.items() if byte in some), 0) for byte in range(256))


def tokens_in_text(text: str) -> int:
    weights = text.encode(errors="replace").translate(_WEIGHTS)
    return (sum(weight * weights.count(weight) for weight in _QUARTERS) + 3) // 4


class Estimate:
    """Of stored messages, or of those whose attachments are in them. `uploads` has the sizes of uploads, by digest.

    With `openai`, it leaves out what that format does: reasoning, Base64 in data, and attachments but the user's.
    """

    def __init__(self, *, openai: bool = False, uploads: Mapping[str, int] | None = None) -> None:
        self._openai, self._uploads = openai, {} if uploads is None else uploads

    def of(self, message: Message) -> int:
        shown = not self._openai or shows_attachments(message)
        return MESSAGE_TOKENS + sum(self.of_block(block, shown=shown) for block in message.content)

    def of_block(self, block: Block, *, shown: bool = True) -> int:
        match block:
            case Text():
                return 1 + tokens_in_text(block.text)
            case Reasoning():
                return 0 if self._openai else 1 + tokens_in_text(block.text)
            case ToolCall():
                return _TOOL_TOKENS + tokens_in_text(block.name) + tokens_in_text(block.arguments)
            case ToolResult():
                return _TOOL_TOKENS + sum(self.of_block(inner, shown=not self._openai) for inner in block.content)
            case Data():
                return 1 + tokens_in_text(text_of_data(block) if self._openai else encode(block.value).decode())
        return self.of_block(placeholder(block)) + (self._of_attachment(block) if shown else 0)

    def _of_attachment(self, block: WithUrl) -> int:
        if not isinstance(block, File) or block.media_type.startswith("image/"):
            return _IMAGE_TOKENS
        if digest := digest_in_link(block.url):
            size = self._uploads.get(digest, 0)
        elif detached := Detached.parse(block.url):
            size = detached.length * 3 // 4 if detached.prefix else detached.length
        elif block.url.startswith("data:"):
            size = len(block.url) * 3 // 4 if ";base64," in block.url[:256] else len(block.url)
        else:
            return tokens_in_text(block.url)
        is_binary = block.media_type.startswith(("application/pdf", "audio/", "video/"))
        return size // (_OTHER_BYTES_A_TOKEN if is_binary else _TEXT_BYTES_A_TOKEN)


class NewestFirstCounter:
    """Counts a context's messages, newest first, with the result that is made up for a call that has none."""

    def __init__(self, tokens_of: Callable[[Message], int]) -> None:
        self._tokens_of = tokens_of
        self._answered: set[str] = set()

    def add(self, message: Message) -> int:
        """Returns the tokens that it adds."""
        tokens = self._tokens_of(message)
        for block in reversed(message.content):
            if isinstance(block, ToolResult):
                self._answered.add(block.call_id)
            elif isinstance(block, ToolCall):
                tokens += 0 if block.id in self._answered else MISSING_RESULT_TOKENS
                self._answered.discard(block.id)
        return tokens


MISSING_RESULT_TOKENS = MESSAGE_TOKENS + Estimate().of_block(missing_result("", started=True))
