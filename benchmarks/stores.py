"""Data folders, written straight as logs and kept between runs."""

import multiprocessing
import shutil
from functools import partial
from pathlib import Path

import orjson

from benchmarks import corpus
from benchmarks.corpus import Json, Shape
from persistence.frames import make_frame


def _frame(lines: list[Json]) -> bytes:
    return make_frame(b"".join(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in lines))


def _write_log(folder: Path, messages: int, number: int) -> int:
    header = corpus.header(number)
    frames = [_frame([{"type": "session", "version": 1, **header, "logId": f"{number:024x}"}])]
    seq = text_bytes = 0
    for turn, (prompt, reply) in enumerate(corpus.turns(number, messages), 1):
        events: list[Json] = [
            {"type": "turn/start", "turn": turn, "data": {}},
            {"type": "user/message", "turn": turn, "data": {"message": prompt}},
            {"type": "assistant/message", "turn": turn, "data": {"message": reply}},
            {"type": "turn/end", "turn": turn, "data": {"status": "completed"}},
        ]
        if turn == 1:
            events.insert(0, {"type": "session/update", "data": {"title": corpus.title(number)}})
        time = header["createdAt"] + turn
        frames.append(_frame([{"type": e["type"], "seq": n, "time": time} | e for n, e in enumerate(events, seq)]))
        seq += len(events)
        text_bytes += len(corpus.text_of(prompt)) + len(corpus.text_of(reply))
    (folder / f"{header['id']}.jsonl.zstd").write_bytes(b"".join(frames))
    return text_bytes


class Store:
    """The gateway's data folder for one shape, generated unless it is already there."""

    def __init__(self, work: Path, shape: Shape) -> None:
        self.path = work / f"gateway-{shape}"
        finished = self.path / "text-bytes"
        if not finished.exists():
            shutil.rmtree(self.path, ignore_errors=True)
            logs = self.path / "sessions"
            logs.mkdir(parents=True)
            write, numbers = partial(_write_log, logs, shape.messages), range(shape.sessions)
            if shape.sessions < 1000:
                total = sum(map(write, numbers))
            else:
                with multiprocessing.Pool() as pool:
                    total = sum(pool.imap_unordered(write, numbers, 200))
            finished.write_text(str(total))
        self.text_bytes = int(finished.read_text())

    def drop_cache(self) -> None:
        if (self.path / "cache").exists():
            shutil.rmtree(self.path / "cache")

    def disk(self) -> tuple[int, int]:
        """The bytes in the logs and caches, and the bytes allocated to them."""
        found = [file.stat() for part in ("sessions", "cache") for file in (self.path / part).iterdir()]
        allocated = sum(getattr(status, "st_blocks", status.st_size // 512) * 512 for status in found)
        return sum(status.st_size for status in found), allocated
