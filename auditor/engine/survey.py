"""Decides for a whole trace, before any part is audited, which keys are shared and when writes show.

What is declared stands. For the rest, a sample of runs is weighed first, and then all the runs on keys that
it left open. So the decisions don't depend on how the trace is split into parts.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from auditor.agents import inference
from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import Mask, filled
from auditor.config import Config
from auditor.core.report import Gap
from auditor.engine.derivation import derive_facts
from auditor.engine.export import Export, export_of
from auditor.engine.key_census import KeyCensus, Sharing
from auditor.engine.key_decisions import decide_sharing, decide_visibility, sharing_notes, visibility_notes
from auditor.events.store import Plan, Store
from auditor.events.table import SCHEMA, combine
from auditor.facts.keys import key_kinds

_SAMPLE_EVENTS = 20_000
_LARGER_SAMPLES = (
    (200_000, pl.col("shared").is_null() | pl.col("is_hasty")),
    (400_000, pl.col("shared").is_null()),
)
"""How many more events are weighed, and for which keys. They must fit under any memory limit."""
_FEWEST_RUNS = 8


@dataclass(frozen=True)
class Marking:
    """Gives events what the rest of the trace says of them. It can be sent to another machine."""

    export: Export
    sharing: Sharing | None
    """Gives events their `shared`, which is null for a key that is undecided."""
    visibility: dict[str, str]
    """By kind of key."""

    def __call__(self, events: pl.DataFrame) -> pl.DataFrame:
        events = self.export.marked(events)
        if self.sharing is not None and events["scope"].count():
            events = self.sharing(events)
        if self.visibility:
            names = events["key"].unique().drop_nulls()
            kinds = key_kinds(names).replace_strict(
                self.visibility, default=None, return_dtype=SCHEMA["visible"]
            )
            events = events.with_columns(
                likely_visible=pl.col("key").replace_strict(names, kinds, default=None)
            )
        return events


@dataclass(frozen=True)
class Survey:
    plan: Plan
    export: Export
    marked: Marking
    gaps: list[Gap]
    """What was decided, and why."""


def survey(store: Store, config: Config) -> Survey:
    return store.kept(_survey, config)


def _survey(store: Store, config: Config) -> Survey:
    export, census = export_of(store), KeyCensus(store, config)
    keys, sizes = census.keys, store.census.events
    first_runs = np.zeros(len(sizes), np.bool_)
    first_runs[: max(int(sizes[:_SAMPLE_EVENTS].cumsum().searchsorted(_SAMPLE_EVENTS)), _FEWEST_RUNS)] = True
    open_keys = keys.filter("joins", pl.col("shared").is_null())
    unseen_keys = keys.filter("unversioned", ~pl.col("has_visibility"))
    asks_pace = export.end is not None and len(sizes) > 1

    gaps: list[Gap] = []
    visibility: dict[str, str] = {}
    if open_keys.height or unseen_keys.height or asks_pace:
        sample = _sample(store, first_runs, export, _SAMPLE_EVENTS // 2)
        facts = _facts(sample, config)
        if facts and asks_pace:
            head, tail = inference.longest_pauses(facts)
            export = replace(export, head=head, tail=tail)
        if open_keys.height:
            decided = _sharing(store, census, open_keys, facts, first_runs, export, config)
            keys = keys.update(decided.select("code", "shared"), on="code")
            gaps += sharing_notes(decided) if "reason" in decided.columns else ()
        if facts and unseen_keys.height:
            shared = keys.filter("joins", "shared")
            facts = (_facts(census.sharing(shared)(sample), config) if shared.height else None) or facts
            decided = decide_visibility(unseen_keys, facts)
            visibility = dict(decided.select("kind", "visible").iter_rows())
            gaps += visibility_notes(decided)

    joining = keys.filter("joins", pl.col("shared").ne_missing(False))
    scope, sharing = (census.scopes(joining), census.sharing(joining)) if joining.height else (None, None)
    return Survey(store.plan(scope), export, Marking(export, sharing, visibility), gaps)


def _sharing(
    store: Store,
    census: KeyCensus,
    keys: pl.DataFrame,
    facts: AgentFacts | None,
    first_runs: Mask,
    export: Export,
    config: Config,
) -> pl.DataFrame:
    """Decides on the first runs, and then on ever more of those that use the keys left in doubt."""
    decided = decide_sharing(keys, facts) if facts else keys.with_columns(is_hasty=False)
    weighed = first_runs
    for most, in_doubt in _LARGER_SAMPLES:
        left = decided.filter(in_doubt, "stateful")
        if not left.height or weighed.all():
            break
        runs = census.users(left, ~weighed, most)
        weighed = weighed | runs
        if runs.any() and (more := _facts(_sample(store, weighed, export, most // _FEWEST_RUNS), config)):
            decided = decide_sharing(keys, more)
    return decided


def _sample(store: Store, runs: Mask, export: Export, most_of_a_run: int) -> pl.DataFrame:
    """These runs as one scope with no shared key, and with long ones cut short."""
    taken, chosen = filled(len(runs), 0), {}
    for table in range(store.census.last_table[runs].max() + 1):
        stretches, lengths = store.census.stretches(table)
        if (wanted := runs.take(stretches) & (taken.take(stretches) < most_of_a_run)).any():
            chosen[table] = wanted.repeat(lengths)
            np.add.at(taken, stretches[wanted], lengths[wanted])
    tables = map(pl.DataFrame.filter, store.tables(among=chosen), chosen.values())
    events = combine(tables).filter(pl.col("semantics").fill_null("agents") == "agents")
    events = events.filter(pl.int_range(pl.len()).over("run") < most_of_a_run)
    return export.marked(events).with_columns(scope=pl.lit(0, pl.UInt32), shared=False)


def _facts(events: pl.DataFrame, config: Config) -> AgentFacts | None:
    return next((each for each in derive_facts(events, config).facts if isinstance(each, AgentFacts)), None)
