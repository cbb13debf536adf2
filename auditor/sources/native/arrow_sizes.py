"""How large the batches of an Arrow IPC file are when decompressed. pyarrow can only tell by doing it.

The slots are those of `File.fbs` and `Message.fbs` in the Arrow format. Damage raises `struct.error`.
"""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

MAGIC = b"ARROW1"
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3


class _Table(NamedTuple):
    """A table of a FlatBuffer."""

    data: bytes
    start: int

    def number(self, slot: int, form: str) -> int:
        return self._at(place, form) if (place := self._place(slot)) else 0

    def table(self, slot: int) -> "_Table | None":
        return _Table(self.data, place + self._at(place, "I")) if (place := self._place(slot)) else None

    def structs(self, slot: int, form: str) -> Iterator[tuple[int, ...]]:
        if vector := self.table(slot):
            size = self._at(vector.start, "I") * struct.calcsize("<" + form)
            yield from struct.iter_unpack("<" + form, self.data[vector.start + 4 :][:size])

    def _place(self, slot: int) -> int:
        slots = self.start - self._at(self.start, "i")
        offset = self._at(slots + 4 + 2 * slot, "H") if 4 + 2 * slot < self._at(slots, "H") else 0
        return offset and self.start + offset

    def _at(self, place: int, form: str) -> int:
        return int(struct.unpack_from("<" + form, self.data, place)[0])


def batch_sizes(stream: IO[bytes], size: int) -> list[int]:
    def read(start: int, length: int) -> bytes:
        stream.seek(min(max(start, 0), size))
        return stream.read(min(max(length, 0), size))

    def root(start: int, length: int) -> _Table:
        data = read(start, length)
        return _Table(data, struct.unpack_from("<I", data)[0])

    def measure(start: int) -> tuple[int, int]:
        """The size of the message here, and where the next starts: at the end, if there is none."""
        start += 4 * (read(start, 4) == b"\xff" * 4)
        if not (length := int.from_bytes(read(start, 4), "little")):
            return 0, size
        message, body = root(start + 4, length), start + 4 + length
        kind, batch = message.number(1, "B"), message.table(2)
        batch = batch and (batch.table(1) if kind == _DICTIONARY_BATCH else batch)
        total = 0
        if batch and kind in (_DICTIONARY_BATCH, _RECORD_BATCH) and batch.table(3):
            # Each compressed buffer begins with its full length.
            starts = (body + offset for offset, stored in batch.structs(2, "qq") if stored)
            total = sum(max(struct.unpack("<q", read(start, 8))[0], 0) for start in starts)
        stored = min(max(message.number(3, "q"), 0), size)
        return max(total, stored), body + stored

    if read(0, len(MAGIC)) == MAGIC:
        (length,) = struct.unpack("<i", read(size - 10, 4))
        footer = root(size - 10 - length, length)
        return [measure(block[0])[0] for slot in (2, 3) for block in footer.structs(slot, "qi4xq")]
    sizes, start = [], 0
    while start < size:
        one, start = measure(start)
        sizes.append(one)
    return sizes
