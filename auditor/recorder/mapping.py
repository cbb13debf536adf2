"""Records the use of a plain mapping."""

from collections import OrderedDict, UserDict, defaultdict
from collections.abc import Iterator, MutableMapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar

from auditor.recorder.journal import now
from auditor.recorder.ledger import ABSENT, actor_for
from auditor.recorder.loans import Loans
from auditor.recorder.recorder import Recorder
from auditor.recorder.stores import ledger_of
from auditor.recorder.values import canonical
from auditor.recorder.write import Write

K = TypeVar("K")
V = TypeVar("V")


class RecordedMapping(MutableMapping[K, V]):
    """Logs each look-up, listing, assignment and deletion for the current branch, under `prefix` and the key.

    `name` is what every process calls the store. `exclusive` says that no other process changes it, which is
    true of a `dict`.
    """

    def __init__(
        self,
        recorder: Recorder,
        mapping: MutableMapping[K, V],
        *,
        prefix: str = "",
        name: str | None = None,
        exclusive: bool = False,
    ) -> None:
        self._recorder, self._mapping, self._prefix = recorder, mapping, prefix
        self._copier = partial(RecordedMapping, prefix=prefix, name=name, exclusive=exclusive)
        in_memory = isinstance(mapping, dict) or type(mapping) is UserDict
        self._ledger = ledger_of(mapping, recorder, name or _manager_address(mapping), exclusive or in_memory)
        if in_memory and not self._ledger.loans:
            self._ledger.loans = Loans(self._ledger, keeps_written=True)
        self._expires = hasattr(type(mapping), "ttl")
        self._is_instant = type(mapping) in (dict, defaultdict, OrderedDict)

    def __reduce__(self) -> tuple[object, ...]:
        return self._copier, (self._recorder, self._mapping)

    def __getitem__(self, key: K) -> V:
        name = self._name(key)
        with self._reading(name):
            began = now()
            try:
                value = self._mapping[key]
            except KeyError:
                self._ledger.read(self._recorder, name, ABSENT, began)
                raise
            self._ledger.read(self._recorder, name, value, began)
            return value

    def __setitem__(self, key: K, value: V) -> None:
        name = self._name(key)
        with self._writing(name), self._write(key, name, value):
            self._mapping[key] = value

    def __delitem__(self, key: K) -> None:
        name = self._name(key)
        with self._writing(name), self._write(key, name, ABSENT):
            del self._mapping[key]

    def __contains__(self, key: Any) -> bool:
        return self.get(key, ABSENT) is not ABSENT

    # The inherited methods find out by looking the key up, which would create it in a defaultdict. And the
    # mapping's own are atomic, where it is shared with other processes.

    def get(self, key: K, default: Any = None) -> Any:
        name = self._name(key)
        with self._reading(name):
            began = now()
            value = _found(self._mapping.get(key, _Missing))
            self._ledger.read(self._recorder, name, value, began)
        return default if value is ABSENT else value

    def setdefault(self, key: K, default: Any = None) -> Any:
        name = self._name(key)
        with self._writing(name):
            began, missing = now(), key not in self._mapping
            value = self._mapping.setdefault(key, default)
            created = missing and (value is default or canonical(value) == canonical(default))
            self._ledger.read(self._recorder, name, ABSENT if created else value, began)
            if created:
                self._write(key, name, value, is_new=True).done(now())
            return value

    def pop(self, key: K, *default: Any) -> Any:
        name = self._name(key)
        with self._writing(name):
            began = now()
            value = _found(self._mapping.pop(key, _Missing))
            self._ledger.read(self._recorder, name, value, began)
            if value is not ABSENT:
                self._write(key, name, ABSENT).done(now())
                return value
        if not default:
            raise KeyError(key)
        return default[0]

    def clear(self) -> None:
        for key in self:
            self.pop(key, None)

    def __iter__(self) -> Iterator[K]:
        ledger, prefix, began, keys = self._ledger, self._prefix, now(), list(self._mapping.keys())
        if keys:
            ledger.listing(self._recorder, prefix, ledger.question(prefix, {}, began), map(self._name, keys))
        else:
            ledger.scan(self._recorder, prefix, {}, began)
        return iter(keys)

    def __len__(self) -> int:
        began, size = now(), len(self._mapping)
        self._ledger.log_read(actor_for(self._recorder), self._ledger.question(self._prefix, {}, began))
        return size

    def _reading(self, name: str) -> AbstractContextManager[object]:
        """Operations that take no time may as well take turns, which leaves no doubt of what each saw."""
        return self._ledger.only_turn if self._is_instant else nullcontext()

    def _writing(self, name: str) -> AbstractContextManager[object]:
        return self._ledger.only_turn if self._is_instant else self._ledger.turn(name)

    def _write(self, key: K, name: str, value: object, is_new: bool = False) -> Write:
        ledger = self._ledger
        is_new = is_new or (key not in self._mapping if self._is_instant else ledger.may_lack(name))
        changes = is_new or value is ABSENT
        sizes = ledger.questions.finding([self._prefix], {}, unfiltered=True) if changes else ()
        return Write(
            ledger,
            actor_for(self._recorder),
            name,
            value,
            expires=self._expires,
            questions=sizes,
            changes_keys=changes,
        )

    def _name(self, key: object) -> str:
        return f"{self._prefix}{key}" or '""'


class _Missing:
    """A class, so that it is itself again after a trip to another process."""


def _found(value: object) -> object:
    return ABSENT if value is _Missing else value


def _manager_address(mapping: object) -> str | None:
    """Where a dict of a `multiprocessing` manager lives."""
    if type(mapping).__module__ != "multiprocessing.managers":
        return None
    token = vars(mapping)["_token"]
    return f"{token.address}/{token.id}"
