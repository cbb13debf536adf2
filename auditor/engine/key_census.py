"""The keys of a whole trace that matter beyond one run, and the runs that they join."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from auditor.columns.arrays import NEVER, NONE, Ints, Mask, filled, least, pick, where
from auditor.columns.forest import connected
from auditor.columns.frames import codes, present
from auditor.config import Config
from auditor.core.lazy import lazy
from auditor.core.vocabulary import Op
from auditor.events.store import Store
from auditor.events.table import NAME, SCHEMA
from auditor.facts.keys import key_kinds, setting

KEY = ["store", "key"]
_ACCESSES = (Op.READ, Op.WRITE, Op.DELETE, Op.REBIND)
_STATEFUL, _UNVERSIONED, _SCANNED, _CALLED, _SHARED, _PRIVATE, _VISIBLE, _IN_OWN_FILE = (
    1 << bit for bit in range(8)
)
_FLAGS_OF_OP = np.zeros(len(Op), np.int16)
_FLAGS_OF_OP[[*_ACCESSES, Op.INCREMENT]] = _STATEFUL
_FLAGS_OF_OP[[Op.SCAN, Op.CALL]] = _STATEFUL | _UNVERSIONED | _SCANNED, _CALLED


class _Coder:
    """Numbers the keys of agent logs. The numbers hold only in this process."""

    def __init__(self, has_stores: bool, spilled: bool) -> None:
        self._has_stores, self._spilled = has_stores, spilled
        # Only a trace in memory has codes for its names, and none has them for a store and a key together.
        self._type = pl.Categorical(pl.Categories.random()) if spilled or has_stores else NAME
        self._keeps_codes = pl.Series([""], dtype=self._type)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Coder, (self._has_stores, self._spilled)

    def codes(self, events: pl.DataFrame) -> Ints:
        """By event: its key's code, or `NONE`."""
        if "key" not in events.columns:
            return filled(events.height, NONE)
        name = pl.col("key")
        if self._has_stores:
            store = pl.col("store").cast(pl.String).fill_null("") if "store" in events.columns else pl.lit("")
            name = pl.concat_str(store, name.cast(pl.String), separator="\0")
        if "semantics" in events.columns and events["semantics"].count():
            name = pl.when(pl.col("semantics").fill_null("agents") == "agents").then(name)
        return codes(events.select(name.cast(self._type)).to_series())

    def names(self, code: Ints) -> tuple[pl.Series, pl.Series]:
        """The stores and the keys."""
        names = pl.Series(code, dtype=pl.UInt32).cat.to(self._type).cast(pl.String)
        if not self._has_stores:
            return names.clear(len(names)), names
        stores, keys = names.str.splitn("\0", 2).struct.unnest()
        return stores.replace("", None), keys


class Sharing:
    """Gives events the `shared` of these keys. All others are private."""

    def __init__(self, coder: _Coder, keys: pl.DataFrame) -> None:
        self._coder, self._keys = coder, keys

    def __reduce__(self) -> tuple[Any, ...]:
        return Sharing, (self._coder, self._keys)

    def __call__(self, events: pl.DataFrame) -> pl.DataFrame:
        cells = pl.Series(pick(self._by_code, self._coder.codes(events), 0))
        return events.with_columns(shared=pl.when(cells != NONE).then(cells == 1))

    @lazy
    def _by_code(self) -> Ints:
        code = self._coder.codes(self._keys)
        shared = np.zeros(code.max(initial=0) + 1, np.int8)
        shared[code] = self._keys["shared"].cast(pl.Int8).fill_null(NONE).to_numpy()
        return shared


class KeyCensus:
    """`keys` has a row for each key that several runs use or that lacks versions, with what is declared.

    Keys under a scanned prefix make one `area`, since a scan meets them all.
    """

    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._coder = _Coder("store" in store.columns, store.spilled)
        keys = self._counted()
        if keys["scanned"].any():
            keys = _with_areas(keys)
        keys = keys.with_columns(joins=pl.col("first") != pl.col("last")).filter(
            pl.col("joins") | pl.col("unversioned")
        )
        # To call each file a run of its own is to say that they share nothing.
        by_default = (
            pl.when("in_own_file").then(False) if config.runs == "run-per-file" else pl.lit(None, pl.Boolean)
        )
        self.keys = keys.with_columns(
            pl.col("shared")
            .fill_null(setting(keys["key"], config, "shared", pl.Boolean()))
            .fill_null(by_default),
            pl.col("has_visibility")
            | setting(keys["key"], config, "visible", SCHEMA["visible"]).is_not_null(),
            kind=key_kinds(keys["key"]),
        ).filter(setting(keys["key"], config, "ignore", pl.Boolean()).is_null())

    def sharing(self, keys: pl.DataFrame) -> Sharing:
        return Sharing(self._coder, keys.select(*KEY, "shared"))

    def users(self, keys: pl.DataFrame, among: Mask, most_events: int) -> Mask:
        """By run: whether it is one of the first of these that use any of these keys."""
        wanted, sizes = keys["code"].to_numpy(), self._store.census.events
        uses = np.zeros(len(sizes), np.bool_)
        fits = ~uses
        for table, (run, key, _) in enumerate(self._keyed()):
            uses[run[np.isin(key, wanted, kind="table") & among.take(run)]] = True
            if sizes.sum(where=uses) > most_events:
                fits = (sizes * uses).cumsum() <= most_events
                # Until all of those have ended, the answer would depend on where the tables were cut.
                if self._store.census.last_table[fits & among].max(initial=0) <= table:
                    break
        return uses & fits

    def _areas(self, keys: pl.DataFrame) -> tuple[Ints, Ints]:
        """By run: the area of one of these keys that it uses, or `NONE`.

        And by area, a label for those that runs join.
        """
        code = keys["code"].to_numpy()
        area_of = filled(code.max(initial=0) + 1, NONE)
        area_of[code] = (
            keys.select(pl.int_range(pl.len()).first().over("store", "area")).to_series().to_numpy()
            if keys["scanned"].any()
            else np.arange(len(code))
        )
        own, label = filled(len(self._store.census.events), NONE), np.arange(len(code), dtype=np.int32)
        for run, key, _ in self._keyed():
            area = pick(area_of, key)
            run, area = run[area != NONE], area[area != NONE]
            first = own.take(run) == NONE
            own[run[first]] = area[first]
            apart = where(label.take(own.take(run)) != label.take(area))
            if len(apart):
                label = connected(len(label), label[own[run[apart]]], label[area[apart]]).take(label)
        return own, label

    def scopes(self, keys: pl.DataFrame) -> Ints:
        """By run: the first of the runs that these keys join it with, or `NONE` for one that is alone."""
        area, label = self._areas(keys)
        runs = where(area != NONE).astype(np.int32)
        group = label.take(area.take(runs))
        first = least(len(label), group, runs)
        first[np.bincount(group, minlength=len(label)) < 2] = NONE
        area[runs] = first.take(group)
        return area

    def _keyed(self, *columns: str) -> Iterator[tuple[Ints, Ints, pl.DataFrame]]:
        for table, events in enumerate(self._store.tables([*KEY, "semantics", *columns])):
            yield self._store.census.runs_in(table), self._coder.codes(events), events

    def _counted(self) -> pl.DataFrame:
        first, last, flags = filled(0, NEVER), filled(0, NONE), np.zeros(0, np.int16)
        for run, key, events in self._keyed(
            "op", "version", "version_name", "shared", "visible", "run_is_file"
        ):
            # The last place takes the events that have no key.
            if (more := key.max(initial=0) + 2 - len(first)) > 0:
                more = max(more, len(first))
                first, last = (
                    np.append(first[:-1], filled(more + 1, NEVER)),
                    np.append(last[:-1], filled(more + 1, NONE)),
                )
                flags = np.append(flags[:-1], np.zeros(more + 1, np.int16))
            np.minimum.at(first, key, run)
            np.maximum.at(last, key, run)
            found = _flags(events)
            new = where(found & ~flags.take(key) != 0)
            np.bitwise_or.at(flags, key[new], found[new])
        first, last, flags = first[:-1], last[:-1], flags[:-1]
        matters = (first < last) | (flags & _UNVERSIONED != 0) | (flags & _SCANNED).any()
        code = where(matters & (last != NONE))
        stores, names = self._coder.names(code)

        def has(flag: int) -> pl.Series:
            return pl.Series(flags[code] & flag != 0)

        return pl.DataFrame({"code": code, "first": first[code], "last": last[code]}).with_columns(
            store=stores,
            key=names,
            area=names,
            stateful=has(_STATEFUL),
            unversioned=has(_UNVERSIONED),
            scanned=has(_SCANNED),
            calls=has(_CALLED),
            shared=pl.when(has(_SHARED | _PRIVATE)).then(has(_SHARED)),
            has_visibility=has(_VISIBLE),
            in_own_file=has(_IN_OWN_FILE),
        )


def _flags(events: pl.DataFrame) -> Ints:
    op = events["op"].cast(SCHEMA["op"]).to_physical().to_numpy()
    flags = _FLAGS_OF_OP.take(op)
    unversioned = (flags == _STATEFUL) & (op != Op.INCREMENT.value)
    for name in {"version", "version_name"}.intersection(events.columns):
        unversioned &= ~present(events[name])
    flags[unversioned] |= _UNVERSIONED
    if "shared" in events.columns:
        flags |= (
            events["shared"]
            .replace_strict({True: _SHARED, False: _PRIVATE}, default=0, return_dtype=pl.Int8)
            .to_numpy()
        )
    if "visible" in events.columns:
        flags[present(events["visible"])] |= _VISIBLE
    if "run_is_file" in events.columns:
        flags[events["run_is_file"].fill_null(False).to_numpy()] |= _IN_OWN_FILE
    return flags


def _with_areas(keys: pl.DataFrame) -> pl.DataFrame:
    """In the order of their names, a key's outermost prefix is the last before it that no other covers."""
    outermost: list[tuple[str | None, str]] = []
    for store, prefix in keys.filter("scanned").select(KEY).sort(KEY).iter_rows():
        if not outermost or outermost[-1][0] != store or not prefix.startswith(outermost[-1][1]):
            outermost.append((store, prefix))
    prefixes = pl.DataFrame(outermost, dict.fromkeys(KEY, pl.String), orient="row").with_columns(prefix="key")
    both = pl.concat([prefixes, keys], how="diagonal").sort(KEY, maintain_order=True)
    prefix = pl.col("prefix").forward_fill().over("store")
    keys = both.with_columns(
        area=pl.when(pl.col("key").str.starts_with(prefix)).then(prefix).otherwise("key")
    )
    keys = keys.drop_nulls("first").drop("prefix")
    return keys.with_columns(
        pl.col("first").min().over("store", "area"),
        pl.col("last").max().over("store", "area"),
        pl.col("unversioned") | pl.col("scanned").any().over("store", "area"),
    )
