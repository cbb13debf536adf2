"""Cuts a file into its outermost JSON objects, for every reader of JSON.

The objects may stand one on a line, back to back, indented, in arrays, or among other lines. An object may
be told by its quotes and braces alone, so whoever parses a record still has to judge it.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from auditor.columns.arrays import Ints, Mask
from auditor.core.errors import Problem
from auditor.sources import limits
from auditor.sources.inputs import UnreadableError
from auditor.sources.source import Input

_BLOCK_BYTES = 1 << 20
_NEWLINE = ord("\n")
_BETWEEN = re.compile(rb"(?:[\s,\[\]]|\xef\xbb\xbf)*+(\{\s*+(?:[\"}]|\Z))?")
"""Joined files keep their BOMs."""
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_INDENTED = re.compile(rb"[^\n]*+\n[ \t]")


class Record(NamedTuple):
    line: int
    """Where it starts."""
    text: bytes
    kind: Literal["object", "cut", "text"]
    """An object, an object that never closes, or one line of something else."""


def records(file: Input, most_bytes: int = limits.MAX_LINE_BYTES) -> Iterator[Record]:
    """An object that is cut short ends where the next begins, so the rest is still read.

    Raises `UnreadableError`, after all the records before it, if the file is damaged, a record has over
    `most_bytes`, or an array never ends.
    """
    splitter = _Splitter()
    with file.open() as stream:
        blocks: list[bytes] = []
        size = 0
        try:
            while block := stream.read1(_BLOCK_BYTES):
                blocks.append(block)
                size += len(block)
                # Waiting for as much again keeps a long record linear.
                if size >= min(max(len(splitter.held), _BLOCK_BYTES), most_bytes - len(splitter.held)):
                    yield from splitter.feed(blocks)
                    blocks, size = [], 0
                    if len(splitter.held) > most_bytes:
                        break
        except UnreadableError:
            yield from splitter.feed(blocks)
            raise
    if len(splitter.held) > most_bytes:
        raise UnreadableError(too_long(file.name, splitter.line, most_bytes))
    last = yield from splitter.feed(blocks, is_last=True)
    if splitter.open_arrays > 0 and last != "cut":
        fix = "Export it again, or end it with ]"
        raise UnreadableError(Problem(file.name, splitter.line, "the array is cut off", fix))


def records_in(text: bytes, line: int = 1) -> Iterator[Record]:
    """The same, of text that is in memory and starts on this line."""
    return _Splitter(line).feed([text], is_last=True)


def too_long(file: str, line: int, most_bytes: int) -> Problem:
    cause = f"this record is over {most_bytes >> 20} MiB long, so the rest of the file was not read"
    return Problem(file, line, cause, "Write smaller records, with a digest in place of a large value")


class _Splitter:
    def __init__(self, line: int = 1) -> None:
        self.held = b""
        """All after the last whole record."""
        self.line = line
        self.open_arrays = 0

    def feed(self, blocks: list[bytes], is_last: bool = False) -> Generator[Record, None, str | None]:
        """Returns the kind of the last record."""
        data = b"".join([self.held, *blocks])
        braces = None
        at, counted, line = 0, 0, self.line
        passed = []
        kind: Literal["object", "cut", "text"] | None = None
        while True:
            between = _BETWEEN.match(data, at)
            assert between is not None
            start = between.start(1)
            if start >= 0 and braces is None and (end := _end_of_line(data, start)):
                kind = "object"
            elif start >= 0:
                braces = braces or _Braces(data, start)
                end, kind = braces.end_of(start)
            elif between.end() < len(data):
                start = max(at, data.rfind(b"\n", at, between.end()) + 1)
                end, kind = data.find(b"\n", start) + 1, "text"
            else:
                break
            if not end and not is_last:
                break
            end = end or len(data)
            passed.append(data[at:start])
            line += data.count(b"\n", counted, start)
            yield Record(line, data[start:end], kind)
            at, counted = end, start
        self.held, self.line = data[at:], line + data.count(b"\n", counted, at)
        brackets = b"".join([*passed, self.held] if is_last else passed)
        self.open_arrays += brackets.count(b"[") - brackets.count(b"]")
        return kind


def _end_of_line(data: bytes, start: int) -> int:
    """Where the object ends, if it is well formed and fills the rest of its line. Otherwise 0."""
    try:
        return start + len(_skim(memoryview(data)[start : data.index(b"\n", start)]))
    except (ValueError, RecursionError):
        return 0


class _Braces:
    """Which brace closes which, from a place that is outside any string."""

    def __init__(self, data: bytes, first: int) -> None:
        self._data = data
        text = np.frombuffer(data, np.uint8, offset=first)
        marks = np.flatnonzero((text == ord("{")) | (text == ord("}")) | (text == _NEWLINE))
        is_break = text[marks] == _NEWLINE
        # No string holds a line break, so a stray quote spoils only its own line.
        quotes = _count_before(_quotes(text, b"\\" in data), marks)
        outside = (quotes - np.maximum.accumulate(np.where(is_break, quotes, 0))) % 2 == 0
        braces = marks[outside & ~is_break]
        opens = text[braces] == ord("{")
        level = np.cumsum(np.where(opens, 1, -1)) - opens
        order = np.argsort(level, kind="stable")
        paired = opens[order[:-1]] & (level[order[:-1]] == level[order[1:]])
        closers = np.zeros(len(braces), np.int64)
        closers[order[:-1][paired]] = order[1:][paired]
        self._places, self._closers = np.append(braces + first, len(data)).data, closers.data
        self._at_margin: list[int] = (braces[opens & (text[braces - 1] == _NEWLINE)] + first).tolist()
        self._next = 0

    def end_of(self, start: int) -> tuple[int, Literal["object", "cut"]]:
        """The end is 0 if it lies beyond the text."""
        places = self._places
        found = self._next if places[self._next] == start else bisect_left(places, start)
        closer = self._closers[found] if places[found] == start else 0
        end, self._next = (places[closer] + 1, closer + 1) if closer else (0, 0)
        for place in range(bisect_right(self._at_margin, start), len(self._at_margin)):
            brace = self._at_margin[place]
            if 0 < end <= brace:
                break
            if self._begins_anew(start, brace):
                return brace, "cut"
        return end, "object" if end else "cut"

    def _begins_anew(self, start: int, brace: int) -> bool:
        """A brace at the margin is part of the object before it only where that awaits a value."""
        awaits = self._data[max(start, brace - 80) : brace].rstrip().endswith((b"[", b",", b":"))
        return not awaits or _INDENTED.match(self._data, start, min(brace, start + 80)) is not None


def _quotes(text: "np.typing.NDArray[np.uint8]", has_escapes: bool) -> Mask:
    quotes: Mask = text == ord('"')
    if has_escapes:
        slashes = np.flatnonzero(text[:-1] == ord("\\"))
        first_of_row = np.maximum.accumulate(np.where(np.diff(slashes, prepend=-2) > 1, slashes, 0))
        quotes[slashes[(slashes - first_of_row) & 1 == 0] + 1] = False
    return quotes


def _count_before(mask: Mask, places: Ints) -> Ints:
    """As `mask.cumsum()[places]` where the mask is false, but 64 at a step."""
    bits = np.packbits(mask, bitorder="little")
    words = np.concatenate([bits, np.zeros(-len(bits) % 8, np.uint8)]).view("<u8")
    word = places >> 6
    later = np.bitwise_count(words[word] >> (places & 63).astype(np.uint64))
    counts: Ints = np.cumsum(np.bitwise_count(words), dtype=np.int64)[word] - later
    return counts
