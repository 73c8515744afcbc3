"""How DeepSeek Harness names its logs."""

import re

_FILE_NAME = re.compile(r"session(?:\.v(\d+))?\.jsonl(?:\.zstd)?")


def generation(file_name: str) -> int | None:
    """Which generation of a session's log a file is, if it is named as one."""
    match = _FILE_NAME.fullmatch(file_name)
    return int(match[1] or 0) if match else None
