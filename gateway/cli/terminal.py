"""Makes stored text safe to print in a terminal."""

import codecs
import json
import re
import sys

# Control characters start escape sequences, and direction overrides can disguise what surrounds them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Replace each character that a terminal would act on with one harmless character. Tabs and line feeds stay."""
    return _UNSAFE.sub(lambda match: " " if match[0] == "\r" else "\ufffd", text)


def plain_json(value: object, indent: int | None = None) -> str:
    """JSON that loses nothing. Whatever a terminal would act on, or stdout cannot encode, is written as an escape."""
    text = json.dumps(value, ensure_ascii=codecs.lookup(sys.stdout.encoding).name != "utf-8", indent=indent)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
