"""What a data folder calls a session's files. Backups and archives of a database use the same paths."""

SUFFIX = ".jsonl.zstd"
LISTING_SUFFIX = ".json"


def log_path(name: str) -> str:
    return f"sessions/{name}{SUFFIX}"


def trash_paths(name: str, deleted_at: int) -> tuple[str, str]:
    """The log's file, and that of its listing."""
    return f"trash/{name}.{deleted_at}{SUFFIX}", f"trash/{name}.{deleted_at}{LISTING_SUFFIX}"


def aside_path(name: str, number: int, kind: str = "damaged") -> str:
    return f"aside/{name}.{number:08x}.{kind}"
