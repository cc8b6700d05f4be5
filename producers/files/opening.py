"""From a file or a pipe, compressed or not, to numbered lines of UTF-8, in bounded memory."""

import codecs
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from xopen import xopen

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES
from priorflow.pipeline.messages.refusals import too_large

BLOCK_BYTES = 1 << 19
MAX_EXPANSION = 500  # real data seldom compresses beyond 50 to 1
# Past this, the search for an over-long line's end is given up, and an expansion counts as a bomb.
PATIENCE_BYTES = 64 * MAX_MESSAGE_BYTES

Refuse = Callable[[int, str], None]  # is told a line's number and what is wrong with it


class Lines(NamedTuple):
    first: int
    lines: list[bytes]


class _Metered(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file, self.count = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._file.readinto1(buffer)
        self.count += size
        return size


def is_pipe(path: Path) -> bool:
    return str(path) == "-" or not path.is_file()


def name_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_blocks(path: Path) -> Iterator[bytes]:
    """Yield the content, decompressed. A pipe's is passed on as it comes."""
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        metered, size = _Metered(file), 0
        content: Any = xopen(io.BufferedReader(metered), "rb", threads=0)
        read = content.read1 if is_pipe(path) else content.read
        while True:
            try:
                block = read(BLOCK_BYTES)
            except Exception as error:  # each decompressor has errors of its own
                raise PriorflowError(f"{name_of(path)} is damaged or cut short ({error}); copy it again") from None
            if not block:
                return
            size += len(block)
            if size > max(PATIENCE_BYTES, MAX_EXPANSION * metered.count):
                raise PriorflowError(
                    f"{name_of(path)} expands more than the limit of {MAX_EXPANSION} times; "
                    "if you trust it, decompress it first"
                )
            yield block


def as_utf8(blocks: Iterable[bytes], encoding: str, name: str) -> Iterator[bytes]:
    """UTF-8 passes unchecked, so that one bad byte costs one line."""
    try:
        if codecs.lookup(encoding).name.startswith("utf-8"):
            yield from blocks
        else:
            "".encode(encoding)  # refuses codecs that are not for text
            yield from map(str.encode, codecs.iterdecode(blocks, encoding))
    except LookupError:
        raise PriorflowError(f"--encoding {encoding!r} is unknown; usual ones are utf-16 and cp1252") from None
    except UnicodeError as error:
        raise PriorflowError(f"{name} is not {encoding} ({error}); give its real --encoding") from None


def split_lines(blocks: Iterable[bytes], name: str, refuse: Refuse) -> Iterator[Lines]:
    """End lines at LF, CRLF or CR. An over-long line is refused and left blank, and is never held whole."""
    number, unfinished, dropped, after_cr = 1, b"", 0, False
    for block in filter(None, _ended(blocks)):
        block, after_cr = block.removeprefix(b"\n") if after_cr else block, block.endswith(b"\r")
        lines = (unfinished + block).splitlines()
        unfinished = lines.pop() if lines and not block.endswith((b"\n", b"\r")) else b""
        if lines:
            # Blocks are shorter than the limit, so only a line that began in an earlier one can pass it.
            if dropped + len(lines[0]) > MAX_MESSAGE_BYTES:
                refuse(number, str(too_large(dropped + len(lines[0]))))
                lines[0], dropped = b"", 0
            if number == 1:
                lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
            yield Lines(number, lines)
            number += len(lines)
        if len(unfinished) > MAX_MESSAGE_BYTES:
            dropped, unfinished = dropped + len(unfinished), b""
        if dropped > PATIENCE_BYTES:
            raise PriorflowError(
                f"{name}, line {number}: no end after {PATIENCE_BYTES:,} bytes, and the limit is "
                f"{MAX_MESSAGE_BYTES:,}; put each message on a line of its own"
            )


def _ended(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Keep blocks to their size, which a change of encoding may pass, and end the last line."""
    last = b"\n"
    for block in filter(None, blocks):
        yield from (block[start : start + BLOCK_BYTES] for start in range(0, len(block), BLOCK_BYTES))
        last = block[-1:]
    if last not in b"\r\n":
        yield b"\n"
