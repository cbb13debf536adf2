"""What calls show about each other: the order of overlapping writes, and a release's lock."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import msgspec

from auditor.events.values import canonical
from auditor.sources.imported import Event, ImportDiagnostics
from auditor.sources.otel.gaps import LOCK_UNKNOWN
from auditor.sources.otel.span_trees import Call, Moved, SpanTree
from auditor.sources.otel.waiting import Waiting, piece_of


class _Update(msgspec.Struct, array_like=True, gc=False):
    start: int
    end: int
    read: Event | None
    """What the same call read first."""
    write: Event
    trace: str
    places: tuple[int, int, int | None]
    """Of the call in its tree, and of the write and the read in the call."""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Update).decode
_TABLES = """
CREATE TABLE updates (record, start, has_read, packed);
CREATE TABLE locks (id PRIMARY KEY, store, key);
CREATE TABLE releases (trace, id);
"""
_UPDATES = """
SELECT record, packed FROM updates WHERE record IN (SELECT record FROM updates WHERE has_read)
ORDER BY record, start, rowid
"""


def has_links(trees: Iterable[SpanTree]) -> bool:
    """Whether `link_traces` may have anything to do."""
    return any(
        any(update.read for update in _updates("", 0, call)) or any(map(_lacks_key, call.events))
        for tree in trees
        for call in tree.calls
        if len(call.events) > 1 or (call.events and call.events[0].key is None)
    )


def link_traces(waiting: Waiting, database: sqlite3.Connection) -> None:
    """Adds to each trace what the others show of it."""
    database.executescript(_TABLES)
    for tree in (tree for run in waiting.runs() if waiting.fits(run) for tree in run.trees()):
        updates = (it for place, call in enumerate(tree.calls) for it in _updates(tree.trace, place, call))
        rows = (
            (_encode((it.write.store, it.write.key)), it.start, bool(it.read), _encode(it)) for it in updates
        )
        database.executemany("INSERT INTO updates VALUES (?, ?, ?, ?)", rows)
        locks = _locks(tree)
        database.executemany("REPLACE INTO locks VALUES (?, ?, ?)", [(id_, *it) for id_, it in locks.items()])
        released = {event.id for call in tree.calls for event in call.events if _lacks_key(event)}
        strays = [(tree.trace, id_) for id_ in released - locks.keys()]
        database.executemany("INSERT INTO releases VALUES (?, ?)", strays)
    found = database.execute("SELECT trace, id, store, key FROM releases JOIN locks USING (id)")
    waiting.add(piece_of(SpanTree(trace, locks={id_: (store, key)})) for trace, id_, store, key in found)
    for _, of_record in groupby(database.execute(_UPDATES), itemgetter(0)):
        for overlapping in _overlapping(_decode(packed) for _, packed in of_record):
            waiting.add(map(piece_of, _in_order(overlapping)))


def apply_links(tree: SpanTree, diagnostics: ImportDiagnostics) -> bool:
    """A release that has only an id gets the key of the lock or reservation with that id.

    True if some release is lost for want of one.
    """
    for moved in tree.moved:
        events = tree.calls[moved.call].events
        events[moved.write].ts = moved.time
        if moved.read is not None:
            events[moved.read].ts_end = moved.time
    releases = [(call, it) for call in tree.calls for it in call.events if it.key is None and _lacks_key(it)]
    locks, lost = tree.locks | _locks(tree) if releases else {}, False
    for call, release in releases:
        if release.id is not None and release.id in locks:
            release.store, release.key = locks[release.id]
        else:
            call.events.remove(release)
            diagnostics.gaps[LOCK_UNKNOWN] += 1
            lost = True
    return lost


def _lacks_key(event: Event) -> bool:
    return event.op == "release" and event.key is None


def _locks(tree: SpanTree) -> dict[str, tuple[str | None, str | None]]:
    events = (event for call in tree.calls for event in call.events if event.op in ("lock", "reserve"))
    return {event.id: (event.store, event.key) for event in events if event.id is not None}


def _updates(trace: str, place: int, call: Call) -> Iterator[_Update]:
    reads: dict[object, int] = {}
    for at, event in enumerate(call.events):
        if event.op == "read":
            reads[event.store, event.key] = at
        elif event.op == "write":
            read_at = reads.get((event.store, event.key))
            read = None if read_at is None else call.events[read_at]
            yield _Update(event.ts or 0, event.ts_end or 0, read, event, trace, (place, at, read_at))


def _overlapping(by_start: Iterable[_Update]) -> Iterator[list[_Update]]:
    busy_until, group = -1, 0

    def group_of(update: _Update) -> int:
        nonlocal busy_until, group
        group += update.start > busy_until
        busy_until = max(busy_until, update.end)
        return group

    groups = (list(updates) for _, updates in groupby(by_start, group_of))
    return (updates for updates in groups if len(updates) > 1 and any(update.read for update in updates))


def _in_order(overlapping: list[_Update]) -> Iterator[SpanTree]:
    """A call that read what an overlapping call wrote took effect after it, whichever began first."""
    time = 0
    for update in _chained(overlapping):
        time = max(update.start, time + 1)
        yield SpanTree(update.trace, moved=[Moved(*update.places, min(time, update.end))])


def _state(event: Event | None, by_version: bool) -> object:
    if event is None:
        return None
    return (event.version, event.version_name) if by_version else event.value and canonical(event.value)


def _chained(updates: list[_Update]) -> Iterator[_Update]:
    """Each is followed by one that read what it wrote, if one can be. Otherwise they go by their ends."""
    events = [event for it in updates for event in (it.read, it.write) if event]
    by_version = all(it.version is not None or it.version_name for it in events)
    saw = [_state(it.read, by_version) for it in updates]
    wrote = [_state(it.write, by_version) for it in updates]
    readers: defaultdict[object, list[int]] = defaultdict(list)
    writers: defaultdict[object, list[int]] = defaultdict(list)
    by_end = sorted(range(len(updates)), key=lambda place: updates[place].end)
    for each in reversed(by_end):
        readers[saw[each]].append(each)
        writers[wrote[each]].append(each)
    done: set[int] = set()

    def waiting(places: list[int]) -> int | None:
        while places and places[-1] in done:
            places.pop()
        return places[-1] if places else None

    state: object = None
    for due in by_end:
        while due not in done:
            deadline = updates[due].end
            place = waiting(readers[state]) if state is not None else None
            if place is None or updates[place].start > deadline:
                # Go back from the one that is due, to where its chain begins.
                place, passed = due, {due}
                while saw[place] is not None and (source := waiting(writers[saw[place]])) is not None:
                    if source in passed:
                        place = due
                    if source in passed or updates[source].start > deadline:
                        break
                    passed.add(place := source)
            done.add(place)
            state = wrote[place]
            yield updates[place]
