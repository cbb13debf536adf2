"""The lists of a report, which wait on disk once they outgrow their share of memory."""

import heapq
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import attrgetter, itemgetter
from typing import IO, Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from auditor.config import Config
from auditor.config.memory import require_memory, usable_memory
from auditor.core.report import Finding, Report, Suppressed, Suspect
from auditor.events.spill_buffer import no_room

T = TypeVar("T")
_Extent = tuple[int, int]
"""The start and size of something in a file."""

_SHARES = 16
_AMPLE_BYTES, _AMPLE_SHARES = 4 << 30, 4
"""Memory past that is more than parts use, and items on disk take twice as long."""
_PAGE_ENTRIES = 128
_encode = msgspec.msgpack.Encoder().encode
_decode_page = msgspec.msgpack.Decoder(list[tuple[str, tuple[int, int]]]).decode


class Items(NamedTuple, Generic[T]):
    """What a spool holds."""

    shape: type[T]
    order: Callable[[T], str]
    size: Callable[[T], int]
    """About how many bytes one takes in memory."""


def _size(finding: Finding) -> int:
    return 1000 + 500 * len(finding.evidence) + 1000 * len(finding.cycle) + 80 * len(finding.affected)


FINDINGS = Items(Finding, attrgetter("run"), _size)
SUPPRESSED = Items(Suppressed, attrgetter("finding.run"), lambda each: _size(each.finding))
SUSPECTS = Items(Suspect, attrgetter("run"), lambda _: 250)
IDS = Items(str, lambda _: "", lambda _: 80)


class Spool(Generic[T]):
    """Takes items, and gives them back sorted. Those that tie stay in the order in which they came."""

    def __init__(self, items: Items[T], config: Config) -> None:
        usable = usable_memory(config)
        self._items, self._budget = items, usable // _SHARES + max(usable - _AMPLE_BYTES, 0) // _AMPLE_SHARES
        self._held: list[T] = []
        self._held_bytes = 0
        self._on_disk: _OnDisk[T] | None = None

    def add(self, item: T) -> None:
        self._held.append(item)
        self._held_bytes += self._items.size(item)
        if self._held_bytes > self._budget:
            self._spill()

    def extend(self, items: Iterable[T]) -> "Spool[T]":
        for item in items:
            self.add(item)
        return self

    def close(self) -> Sequence[T]:
        """All the items, to be read any number of times. The spool lets go of them."""
        items = sorted(self._held, key=self._items.order) if self._on_disk is None else self._spill()
        self._held, self._on_disk = [], None
        return items

    def _spill(self) -> "_OnDisk[T]":
        try:
            if self._on_disk is None:
                self._on_disk = _OnDisk(self._items)
            self._on_disk.add_pile(sorted(self._held, key=self._items.order), self._held_bytes)
        except OSError as error:
            raise no_room(error) from error
        self._held, self._held_bytes = [], 0
        return self._on_disk


class _OnDisk(Sequence[T]):
    """Sorted piles in a file with no name, which are merged each time that they are read.

    The merge reads pages that tell where the items are, so however large these are, it holds one at a time.
    """

    def __init__(self, items: Items[T]) -> None:
        self._order, self._decode = items.order, msgspec.msgpack.Decoder(items.shape).decode
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)
        self._piles: list[list[_Extent]] = []
        self._length = self._end = 0
        self.bytes_in_memory = 0

    def add_pile(self, items: list[T], size: int) -> None:
        entries = ((self._order(item), self._write(item)) for item in items)
        pages = iter(lambda: list(islice(entries, _PAGE_ENTRIES)), [])
        self._piles.append([self._write(page) for page in pages])
        self._file.flush()
        self._length += len(items)
        self.bytes_in_memory += size

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        piles = ((entry for page in pile for entry in _decode_page(self._read(page))) for pile in self._piles)
        for _, extent in heapq.merge(*piles, key=itemgetter(0)):
            yield self._decode(self._read(extent))

    def __getitem__(self, place: int | slice) -> Any:
        """It reads from the start."""
        places = range(self._length)[place]
        if isinstance(places, int):
            return next(islice(self, places, None))
        return list(islice(self, places.start, places.stop, places.step))

    def _write(self, value: object) -> _Extent:
        start, size = self._end, self._file.write(_encode(value))
        self._end += size
        return start, size

    def _read(self, extent: _Extent) -> bytes:
        self._file.seek(extent[0])
        return self._file.read(extent[1])


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # Closing tries once more to write what a full disk refused.
        file.close()


def gathered(report: Report, config: Config) -> Report:
    """With plain lists, all in memory."""
    baseline = report.baseline
    lists = report.findings, report.suspects, report.suppressed
    require_memory(
        sum(each.bytes_in_memory for each in lists if isinstance(each, _OnDisk)),
        config,
        f"{len(report.findings) + len(report.suppressed):,} findings and {len(report.suspects):,} suspects",
        "or run `auditor check`, which keeps them on disk",
    )
    return replace(
        report,
        findings=list(report.findings),
        suspects=list(report.suspects),
        suppressed=list(report.suppressed),
        baseline=baseline and replace(baseline, new=list(baseline.new), known=list(baseline.known)),
    )
