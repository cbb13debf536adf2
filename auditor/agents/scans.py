"""What each scan saw and missed of the writes under its prefix, without pairing scans with writes.

The writes under a prefix stand in the order in which they became visible, and a scan is a cut in that
sequence: it saw those before, and missed those after. Only its list of keys can say otherwise.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.agents.visibility import Visibility
from auditor.columns.arrays import (
    NEVER,
    NONE,
    Ints,
    Mask,
    Rows,
    changes,
    factorize,
    greatest,
    pair,
    pick,
    sort_order,
    spread,
    where,
)
from auditor.columns.frames import codes, present
from auditor.columns.neighbours import Timeline
from auditor.columns.ranges import Spans
from auditor.core.lazy import lazy
from auditor.core.vocabulary import INFERRED, PROVEN, Op
from auditor.events.values import from_cell
from auditor.facts.branches import Branches
from auditor.facts.log import Log

MOST_MISSED = 32
"""How many earlier inserts that its list lacks are followed up for one scan."""
_LAST_CHARACTER = "\U0010ffff"


class Members(NamedTuple):
    """A group is a prefix, among one run's own keys or among shared ones. So a scan has up to two views."""

    write: Rows
    group: Ints
    since: Rows
    """The writes of each group, by when they became visible."""
    scan: Rows
    scan_group: Ints
    """The views."""

    def only(self, writes: Mask, scans: Mask) -> "Members":
        return Members(*(each[writes] for each in self[:3]), *(each[scans] for each in self[3:]))

    def place(self, moments: Ints) -> Ints:
        """For each view, that of the first write of its group that was not visible before the moment."""
        return pair(self.group, self.since).searchsorted(pair(self.scan_group, moments))


class Pairs(NamedTuple):
    scan: Rows
    write: Rows


class Scans:
    def __init__(self, log: Log, branches: Branches, visibility: Visibility, source: Rows) -> None:
        self._log, self._branches, self._visibility = log, branches, visibility
        self._source = source

    def has_list(self, scans: Rows) -> Mask:
        return present(self._log.events["value"].gather(scans))

    def certainty(self, scans: Rows, writes: Rows) -> Ints:
        """How sure it is that each scan saw the write, or missed it. A list tells, except of an update."""
        if not len(scans):
            return scans
        log = self._log
        is_told = self.has_list(scans) & (
            ~self._is_listed(scans, log.key[writes]) | (log.first_access[log.key[writes]] == writes)
        )
        by_time = log.order_certainty(scans, self._visibility.since(writes))
        return np.where(is_told, INFERRED, np.maximum(by_time, INFERRED))

    @lazy
    def listed(self) -> pl.DataFrame:
        """`scan`, `store` and `key`, for each key that a scan found. A name may leave out the prefix."""
        scans = self._log.rows(Op.SCAN)
        found = self._log.events.select("store", "value", prefix=pl.col("key").cast(pl.String))[scans]
        cells = found["value"].drop_nulls().unique()
        lists = pl.Series([_names(from_cell(cell)) for cell in cells], dtype=pl.List(pl.String))
        found = found.with_columns(scan=scans).join(pl.DataFrame({"value": cells, "key": lists}), "value")
        key, prefix = pl.col("key"), pl.col("prefix")
        whole = pl.when(key.str.starts_with(prefix)).then(key).otherwise(prefix + key)
        return (
            found.explode("key", empty_as_null=False)
            .select("scan", "store", key=whole)
            .unique()
            .sort("scan", "key")
        )

    def _spaces(self, scans: Rows) -> tuple[Ints, Ints]:
        """Each scan's place twice: with its run, and with the number that stands for its scope."""
        places = np.arange(len(scans))
        return np.append(places, places), np.append(self._log.run[scans], -1 - self._log.scope[scans])

    def _space_of(self, rows: Rows) -> Ints:
        log = self._log
        return np.where(log.is_shared[log.key[rows]], -1 - log.scope[rows], log.run[rows])

    @lazy
    def members(self) -> Members:
        log = self._log
        scans = log.rows(Op.SCAN)
        writes = log.rows(Op.WRITE) if len(scans) else scans
        prefix, firsts = factorize(codes(log.events["key"].gather(scans)))
        prefixes = log.events["key"].gather(scans[firsts]).cast(pl.String)
        names = log.events["key"].gather(writes).cast(pl.String)
        by_name = names.arg_sort()
        starts, ends = (
            names.gather(by_name).search_sorted(bound).to_numpy().astype(np.int64)
            for bound in (prefixes, prefixes + _LAST_CHARACTER)
        )
        places, under = spread(starts, ends - starts)
        writes = writes[by_name.to_numpy()[places]]

        views, spaces = self._spaces(scans)
        store = codes(log.events["store"].gather(np.append(writes, scans[views])))
        group = factorize(np.append(under, prefix[views]), store, np.append(self._space_of(writes), spaces))[
            0
        ]
        group, scan_group = group[: len(writes)], group[len(writes) :]
        since = self._visibility.since(writes)
        order = sort_order(group, since, writes)
        members = Members(writes[order], group[order], since[order], scans[views], scan_group)
        return members.only(np.isin(members.group, scan_group), np.isin(scan_group, group))

    @lazy
    def _found(self) -> tuple[Pairs, Ints]:
        """For each listed key that some event wrote: the scan, the write seen or `NEVER`, and the key."""
        log, visibility = self._log, self._visibility
        writes = np.unique(self.members.write)
        written = log.events.select("store", pl.col("key").cast(pl.String))[writes]
        written = written.with_columns(space=self._space_of(writes), number=log.key[writes]).unique()
        places, spaces = self._spaces(self.listed["scan"].to_numpy())
        found = (
            self.listed[places]
            .with_columns(space=spaces)
            .join(written, ["store", "key", "space"], nulls_equal=True)
        )
        scan, key = found["scan"].to_numpy(), found["number"].to_numpy()

        seen, made = visibility.latest(scan, key), visibility.latest_made(scan, key)
        first = log.first_access[key]
        may_be_old = ((log.op[first] == Op.READ) & ~log.absent[first]) | (
            visibility.on_commit[key] & visibility.is_declared[key] & ~log.absent[first]
        )
        # If the key shouldn't be there yet, the scan saw the write that makes it.
        is_missing = np.where(seen == NEVER, ~may_be_old, log.absent.take(seen, mode="clip"))
        inserts = writes[~log.absent[writes]]
        following = Timeline(inserts, log.key[inserts]).after(key, scan)
        following[log.order_certainty(scan, following) == PROVEN] = NEVER
        made = np.where((made == NEVER) | log.absent.take(made, mode="clip"), following, made)
        seen = np.where(is_missing, made, seen)

        # Reads that follow a scan at once say which versions it found.
        branch, reads = self._branches.of_event, log.rows(Op.READ)
        group = factorize(np.append(branch[reads], branch[scan]), np.append(log.key[reads], key))[0]
        read = Timeline(reads, group[: len(reads)]).after(group[len(reads) :], scan)
        others = where(log.op != Op.READ.value)
        at_once = read < Timeline(others, branch[others]).after(branch[scan], scan)
        return Pairs(scan, np.where(at_once, pick(self._source, read), seen)), key

    def _is_listed(self, scans: Rows, keys: Ints) -> Mask:
        found, key = self._found
        return np.isin(pair(scans, keys), pair(found.scan, key))

    @lazy
    def taken_at(self) -> Rows:
        """By event: a scan's own moment, or just after all that it found had become visible."""
        log, branch = self._log, self._branches.of_event
        scan, write = self._found[0]
        others = (write != NEVER) & (pick(branch, write) != branch[scan])
        since = self._visibility.since(write[others])
        latest = greatest(log.size, scan[others][since != NEVER], since[since != NEVER] + 1)
        return np.maximum(latest, np.arange(log.size, dtype=np.int32))

    @lazy
    def sightings(self) -> Pairs:
        """The writes that each scan found and, as stand-ins for all that it saw, the last one and the last
        loser's.
        """
        log, members, until = self._log, self.members, self._visibility.until
        if not len(members.scan):
            return Pairs(members.scan, members.scan)
        has_list = self.has_list(members.scan)
        withdrawn = (
            np.minimum(until, self._branches.discarded_at[self._branches.of_event])[members.write] != NEVER
        )
        pairs = [self._found[0]]
        for writes, scans in (
            (np.ones(len(withdrawn), np.bool_), ~has_list),
            (withdrawn, ~has_list),
            (withdrawn & log.absent[members.write], has_list),
        ):
            some = members.only(writes, scans)
            spans = Spans(some.group, some.since, until[some.write], some.scan_group, some.scan)
            seen = pick(some.write, spans.latest(np.arange(len(some.write))), NEVER)
            pairs.append(
                Pairs(some.scan, np.where(self._is_listed(some.scan, pick(log.key, seen)), NEVER, seen))
            )
        scan, write = map(np.concatenate, zip(*pairs, strict=True))
        return Pairs(scan[write != NEVER], write[write != NEVER])

    @lazy
    def _missed(self) -> tuple[Pairs, Rows]:
        log, members = self._log, self.members
        kept = self._branches.kept[self._branches.of_event[members.write]] & (
            self._visibility.until[members.write] == NEVER
        )
        members = members.only(kept, self.has_list(members.scan))
        if not len(members.scan) or not len(members.write):
            return Pairs(members.scan[:0], members.scan[:0]), members.scan[:0]
        # A key is present from an insert to the next delete.
        order = sort_order(members.group, log.key[members.write])
        write, group, since = (column[order] for column in members[:3])
        turns = where(changes(group, log.key[write], log.absent[write].view(np.int8)))
        write, group, since = write[turns], group[turns], since[turns]
        gone = np.where(np.roll(changes(group, log.key[write]), -1), NEVER, np.roll(since, -1))
        write, group, since, gone = (column[~log.absent[write]] for column in (write, group, since, gone))

        moment = self.taken_at[members.scan]
        spans = Spans(group, since, gone, members.scan_group, moment)
        found = np.bincount(self._found[0].scan, minlength=log.size)[members.scan]
        is_crowded = spans.count() > found + MOST_MISSED
        views = where(~is_crowded)
        views = views[sort_order(members.scan_group[views], moment[views])]
        points = pair(members.scan_group, moment)[views]
        starts = points.searchsorted(pair(group, since), "right")
        places, span = spread(starts, (points.searchsorted(pair(group, gone)) - starts).clip(min=0))
        scan = np.append(members.scan[views[places]], members.scan[is_crowded])
        write = np.append(write[span], spans.latest(write)[is_crowded])
        # What a loser had deleted was rightly not found.
        deleted = log.absent.take(self._visibility.latest_made(scan, log.key[write]), mode="clip")
        missed = ~self._is_listed(scan, log.key[write]) & ~deleted & ~log.says("expires", write)
        return Pairs(scan[missed], write[missed]), members.scan[is_crowded]

    @property
    def missed(self) -> Pairs:
        """Kept inserts that should have been visible, and that a scan's list lacks."""
        return self._missed[0]

    @property
    def crowded(self) -> Rows:
        """The scans that missed more of them than were followed up."""
        return self._missed[1]

    def before(self, writes: Rows, scans: Rows) -> Pairs:
        """For each write, its branch's last of these scans that covers it, and the write to its key that this
        saw.
        """
        log, branch, members = self._log, self._branches.of_event, self.members
        members = members.only(np.isin(members.write, writes), np.isin(members.scan, scans))
        own = factorize(
            np.append(members.group, members.scan_group), branch[np.append(members.write, members.scan)]
        )[0]
        earlier = Timeline(members.scan, own[len(members.write) :]).before(
            own[: len(members.write)], members.write
        )
        scan = greatest(log.size, members.write[earlier != NEVER], earlier[earlier != NEVER])[writes]
        asked, seen = where(scan != NONE), np.full(len(writes), NEVER)
        asking, key = scan[asked], log.key[writes[asked]]
        visible = self._visibility.latest(asking, key)
        found, found_key = self._found
        order = sort_order(found.scan, found_key)
        listed = pick(
            found.write[order], pair(found.scan, found_key)[order].searchsorted(pair(asking, key)), NEVER
        )
        deletes = Timeline(log.deletes, log.key[log.deletes]).before(key, asking)
        deletes = np.where(
            log.flag("expires").take(visible, mode="clip") & (visible != NEVER), visible, deletes
        )
        seen[asked] = np.select(
            [~self.has_list(asking), self._is_listed(asking, key)], [visible, listed], deletes
        )
        return Pairs(np.where(scan == NONE, NEVER, scan), seen)


def _names(value: object) -> list[str]:
    return [str(name) for name in value] if isinstance(value, list) else []
