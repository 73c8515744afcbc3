"""A file that is being imported: its content, and what its reader had to leave out or look for elsewhere."""

import codecs
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from io import BufferedReader
from itertools import islice
from pathlib import Path

import zstandard

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json, Lines, Place, parse_line, split_lines
from gateway.formats.stamps import Stamp, stamp_of
from persistence.files.reader import MAX_LINE

_READ_BYTES = 256 * 1024
_OPENING_LINES = 5  # A file whose first lines are all bad is taken to be of another kind.


class SourceFile:
    def __init__(self, path: Path, on_read: Callable[[int], None] | None = None) -> None:
        self.path = path
        self.bad_lines: dict[int, str] = {}  # Why each was left out, by its number.
        self.cut_line: int | None = None  # The number of the last line, if its writer has not finished it.
        self.unknown_kinds: Counter[str] = Counter()
        self.side_files: dict[Path, Stamp] = {}
        self.first_fault: str | None = None  # What is wrong with a line before `first` that began like one of JSON.
        self.has_new_side_file = False  # Whether one that an earlier reading found missing has appeared.
        self._on_read = on_read  # Called with the position in the file, to show progress.

    @cached_property
    def head(self) -> bytes:
        """The start of the content, without a byte order mark or leading spaces."""
        with read_errors(), closing(self.pieces()) as pieces:
            return next(pieces, b"").removeprefix(codecs.BOM_UTF8).lstrip()

    @cached_property
    def first(self) -> Json:
        """The first good line, or an empty object if this is not a file of JSON lines."""
        # A whole document may be a single line that is too long to hold in memory.
        is_long_document = self.path.suffix.lower() == ".json" and b"\n" not in self.head
        if self.head.startswith(b"[") or (is_long_document and self.path.stat().st_size > _READ_BYTES):
            return {}
        end = self.head.find(b"\n")  # It is nearly always in the head, and then the file need not be opened again.
        if end > 0 and isinstance(row := parse_line(self.head[:end]), dict):
            return row
        with read_errors(), closing(self.pieces()) as pieces:
            for line in islice(filter(bytes.strip, split_lines(pieces, MAX_LINE)), _OPENING_LINES):
                if isinstance(row := parse_line(line), dict):
                    return row
                if line.startswith(b'{"'):
                    self.first_fault = self.first_fault or row
        return {}

    @cached_property
    def _size(self) -> int:
        with read_errors():
            return self.path.stat().st_size

    def lines(self, start: Place | None = None) -> Lines:
        """Read the file anew, from its start or from a place that an earlier reading gave."""

        def pieces() -> Iterator[bytes]:
            with read_errors(lambda: lines.number + 1):
                yield from self.pieces(start[0] if start else 0)

        lines = Lines(pieces(), start, self._size, on_bad=self.skip, on_cut=self._note_cut)
        return lines

    def pieces(self, offset: int = 0) -> Generator[bytes, None, None]:
        """The file's content, decompressed."""
        with self.path.open("rb") as file:
            text: BufferedReader | zstandard.ZstdDecompressionReader = file
            if file.peek(4).startswith(zstandard.FRAME_HEADER):
                text = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            text.seek(offset)  # In a compressed file this unpacks all that comes before, but parses none of it.
            # read1 stops at each frame's end, so damage in one frame does not cost the frames before it.
            while piece := text.read1(_READ_BYTES):
                if self._on_read:
                    self._on_read(file.tell())
                yield piece

    def skip(self, line: int, cause: str) -> None:
        """Report a line that is left out. The rest of the file is still read."""
        self.bad_lines[line] = cause

    def beside(self, path: Path) -> "SourceFile":
        """Another file that this one's conversation depends on. If it changes or appears, this one is read again."""
        self.side_files.setdefault(path, stamp_of(path))
        other = SourceFile(path)
        other.side_files = self.side_files
        return other

    def _note_cut(self, line: int) -> None:
        self.cut_line = line


@contextmanager
def read_errors(line: Callable[[], int | None] = lambda: None) -> Iterator[None]:
    """Turn the errors of reading a file into SourceError. `line` returns the number of the line that was being read."""
    try:
        yield
    except zstandard.ZstdError as error:
        raise SourceError(f"the compressed data is damaged: {error}", line()) from None
    except OSError as error:
        raise SourceError(error.strerror or str(error)) from None
