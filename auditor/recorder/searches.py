"""Searches that see only part of what is under a prefix: filtered, ranked or limited.

A `scan` would make such a search conflict with every write under the prefix, and so convict two requests
that each look for, and create, a different record. So the search's question is a key of its own, such as
`users/?email=<digest>`. The search reads that key, and a write that may change the answer writes it.
Their versions are times, so they are ordered across processes, and a read binds to no write.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from auditor.recorder.journal import lock
from auditor.recorder.values import canonical, digest

COMMUTES = "answer"
"""The label of writes to a question: they conflict with searches, and not with each other."""
_MOST_PREFIXES = 100_000


class Questions:
    """The fields by which each prefix of a store has been searched.

    A writer must know the searches of other processes too. So they list them in a file in the log folder.
    """

    def __init__(self, store: str, secret: bytes) -> None:
        self._store, self._secret = store, secret
        self._fields: dict[str, frozenset[tuple[str, ...]]] = {}
        self._own: set[str] = set()
        """The prefixes that this process has searched."""
        self._file: Path | None = None
        self._offset = 0

    def share_in(self, folder: Path) -> None:
        if not self._file or self._file.parent != folder:
            self._file, self._offset, self._fields = folder / ".searches", 0, {}

    def ask(self, prefix: str, equal: Mapping[str, object]) -> str:
        """The key of a search for the records with these fields."""
        fields = tuple(sorted(equal))
        if self._file and (prefix, fields) not in self.asked([prefix]):
            # The journal reports a folder that can't be written.
            with suppress(OSError, UnicodeError):
                self._file.parent.mkdir(parents=True, exist_ok=True)
                with self._file.open("ab") as file:
                    file.write(msgspec.json.encode((self._store, prefix, fields)) + b"\n")
        self._own.add(prefix)
        self._note(prefix, fields)
        return self.key(prefix, equal)

    def key(self, prefix: str, equal: Mapping[str, object]) -> str:
        if not equal:
            return f"{prefix}?any"
        return f"{prefix}?{','.join(sorted(equal))}={digest(canonical(equal), self._secret)}"

    def is_own(self, key: str) -> bool:
        return key.rpartition("?")[0] in self._own

    def __bool__(self) -> bool:
        if self._file:
            self._catch_up(self._file)
        return bool(self._fields)

    def asked(self, prefixes: Iterable[str]) -> list[tuple[str, tuple[str, ...]]]:
        if not self:
            return []
        return [(prefix, fields) for prefix in prefixes for fields in self._fields.get(prefix, ())]

    def finding(self, prefixes: Iterable[str], record: Mapping[str, object], unfiltered: bool) -> list[str]:
        """The keys of the searches that find this record. `unfiltered` counts those that name no field."""
        return [
            self.key(prefix, {field: record[field] for field in fields})
            for prefix, fields in self.asked(prefixes)
            if (fields or unfiltered) and all(field in record for field in fields)
        ]

    def _note(self, prefix: str, fields: tuple[str, ...]) -> None:
        self._fields[prefix] = self._fields.pop(prefix, frozenset()) | {fields}
        if len(self._fields) > _MOST_PREFIXES:
            self._fields = dict(list(self._fields.items())[_MOST_PREFIXES // 2 :])
            self._own.intersection_update(self._fields)

    def _catch_up(self, path: Path) -> None:
        if not os.access(path, os.F_OK):
            return
        with lock, suppress(OSError):
            if (size := path.stat().st_size) == self._offset:
                return
            with path.open("rb") as file:
                file.seek(self._offset if size > self._offset else 0)
                *lines, unfinished = file.read().split(b"\n")
                self._offset = file.tell() - len(unfinished)
            for line in lines:
                with suppress(msgspec.DecodeError):
                    store, prefix, fields = msgspec.json.decode(line, type=tuple[str, str, tuple[str, ...]])
                    if store == self._store:
                        self._note(prefix, fields)


def prefixes_of(key: str) -> Iterator[str]:
    """The empty one, and each that ends at a slash."""
    end = 0
    yield ""
    while end := key.find("/", end) + 1:
        yield key[:end]
