"""Finds the finding, run, branch or key that a user names, in full or by a prefix that only it has."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.columns.arrays import NEVER, BranchIds, Rows, where
from auditor.config import Config
from auditor.config.memory import fits_in_memory, require_memory
from auditor.core.errors import AuditorError, Problem
from auditor.core.report import Finding
from auditor.core.wording import listing
from auditor.engine.derivation import derive_facts
from auditor.engine.drafts import Draft
from auditor.engine.findings import finish, run_rules
from auditor.engine.kinds import kind_of
from auditor.engine.partitions import map_here
from auditor.engine.scopes import scope_parts, survey_of
from auditor.engine.selection import enabled_rules
from auditor.events.spill_buffer import size_of
from auditor.events.trace import Trace
from auditor.facts.protocol import Facts
from auditor.rules.rule import Rule


class Located(NamedTuple):
    """A finding in its facts, which may hold other scopes too."""

    facts: Facts
    finding: Finding
    draft: Draft

    @property
    def seeds(self) -> list[int]:
        return [] if self.draft.seed == NEVER else [self.draft.seed]

    @property
    def evidence_rows(self) -> Rows:
        return self.facts.log.rows_of(self.finding.evidence)


class Run(NamedTuple):
    """A run in the facts of its scope. One name may stand for a run in each kind of log."""

    facts: Facts
    number: int

    @property
    def name(self) -> str:
        return self.facts.log.text("run", self.facts.log.first_of_run[[self.number]])[0]

    @property
    def rows(self) -> Rows:
        return self.facts.log.rows_of_run(self.number)


def widest(facts: Facts) -> Facts:
    """The reading that joins the most: runs share every key that the log leaves in doubt."""
    for doubt in kind_of(facts).doubts:
        if doubt.adds_only:
            facts = doubt.other_reading(facts) or facts
    return facts


def needs_sharing(finding: Finding) -> bool:
    """Whether only the widest reading may show what its reads saw."""
    return finding.undecided and any(event.run != finding.run for event in finding.evidence)


def findings_in(facts: Facts, rules: Iterable[Rule]) -> list[Located]:
    drafts = run_rules(facts, rules).drafts
    return [Located(facts, *both) for both in zip(finish(facts, drafts)[0], drafts, strict=True)]


def find_finding(trace: Trace, config: Config, wanted: str, run: str | None = None) -> Located:
    """Audit part by part, and only until the id turns up. A prefix needs the whole audit."""
    wanted = wanted.strip("[]# ").lower()
    run = None if run is None else _run_named(trace, run)

    def search(events: pl.DataFrame) -> dict[str, Located]:
        return {
            each.finding.id: each
            for facts in derive_facts(events, config).facts
            for each in reversed(findings_in(facts, enabled_rules(config)))
            if each.finding.id.startswith(wanted)
            and (run is None or any(event.run == run for event in each.finding.evidence))
        }

    # A finding holds the facts of its part, so only the likeliest is kept.
    ids, best = set[str](), dict[str, Located]()
    for fitting in (
        map_here(search, trace, config) if run is None else map(search, scope_parts(trace, config, [run]))
    ):
        ids.update(fitting)
        best = fitting if wanted in fitting else best or fitting
        if wanted in fitting:
            break
    if not ids and (refusals := too_large(trace, config)):
        raise _refused(refusals)
    hint = "Take an id from `auditor check`, and give the logs and settings that you gave it"
    located = best[_the_one(ids, wanted, "finding", hint)]
    return located._replace(facts=widest(located.facts)) if needs_sharing(located.finding) else located


def find_run(trace: Trace, config: Config, run: str | None, branch: str | None = None) -> list[Run]:
    """The run of this name in each kind of log. With no name, the only run, or the one with this branch."""
    name = _only_run(trace, branch) if run is None else _run_named(trace, run)
    holding = (
        (facts, _rows_with(facts, "run", name)) for facts in _facts_around(trace, config, pl.Series([name]))
    )
    runs = [Run(facts, int(facts.log.run[rows[0]])) for facts, rows in holding if len(rows)]
    if not runs:
        raise AuditorError(f"run {name!r} can't be audited. `auditor validate` says why")
    return runs


def find_branch(runs: Iterable[Run], wanted: str) -> list[tuple[Run, int]]:
    by_name: dict[str, list[tuple[Run, int]]] = {}
    for run in runs:
        ids = run.facts.log.events["branch"].gather(run.rows).cast(pl.String)
        fitting = run.rows[ids.str.starts_with(_without_attempt(wanted)).to_numpy()]
        branches: BranchIds = np.unique(run.facts.branch[fitting])
        for name, branch in zip(run.facts.branches.names(branches), branches.tolist(), strict=True):
            by_name.setdefault(name, []).append((run, branch))
    return by_name[_the_one(by_name, wanted, "branch", "`auditor explain --run` lists the run's branches")]


def key_named(trace: Trace, wanted: str) -> str:
    return _the_one(names_in(trace, "key", wanted), wanted, "key", "Check its spelling")


def find_key(trace: Trace, config: Config, wanted: str, run: str | None = None) -> list[tuple[Facts, Rows]]:
    """The events on a key in each kind of log: in all runs, or on the record that this run means by it."""
    key, run = key_named(trace, wanted), None if run is None else _run_named(trace, run)
    runs = names_in(trace, "run", key=key)
    found = []
    for facts in _facts_around(trace, config, runs if run is None else pl.Series([run])):
        rows = _rows_with(facts, "key", key)
        if run is not None:
            own = np.intersect1d(rows, _rows_with(facts, "run", run))
            record = widest(facts).log.key
            rows = rows[np.isin(record[rows], record[own])]
        found += [(facts, rows)] if len(rows) else []
    if not found:
        place = "a run that can be audited" if run is None else f"run {run!r}"
        raise AuditorError(f"key {key!r} is not in {place}. It is in {_first(runs)}")
    return found


def too_large(trace: Trace, config: Config) -> list[Problem]:
    """Why `scope_parts` leaves some runs out."""
    return survey_of(trace, config).plan.problems


def _refused(problems: list[Problem]) -> AuditorError:
    return AuditorError("\n".join(map(str, problems)))


def _facts_around(trace: Trace, config: Config, runs: pl.Series) -> list[Facts]:
    """Of these runs and those that share keys with them, all of which must fit in memory together."""
    parts, size, present = list[pl.DataFrame](), 0, 0
    for part in scope_parts(trace, config, runs.to_list()):
        size += size_of(part)
        present += int(part["run"].unique().cast(pl.String).is_in(runs.implode()).sum())
        parts = [*parts, part] if len(runs) == 1 or fits_in_memory(size, config) else []
    if present < len(runs):
        raise _refused(too_large(trace, config))
    if not parts:
        what = f"the {len(runs):,} runs that have this key"
        require_memory(size, config, what, "or choose one with --run")
    derived = derive_facts(pl.concat(parts), config)
    if not derived.facts:
        raise _refused(derived.problems)
    return derived.facts


def _rows_with(facts: Facts, field: str, name: str) -> Rows:
    return where(facts.log.events[field].eq_missing(name).to_numpy()).astype(np.int32)


def _run_named(trace: Trace, wanted: str) -> str:
    if (names := names_in(trace, "run", wanted)).is_empty():
        names = names_in(trace, "run")
    hint = f"The runs are {_first(names)}" if len(names) else "It has no events"
    return _the_one(names, wanted, "run", hint)


def _only_run(trace: Trace, branch: str | None) -> str:
    if branch is None:
        holding, runs = "the input has", names_in(trace, "run")
    else:
        names = names_in(trace, "branch", _without_attempt(branch))
        name = branch if branch in names else _without_attempt(branch)
        name = _the_one(names, name, "branch", "Check its spelling")
        holding, runs = f"branch {name!r} is in", names_in(trace, "run", branch=name)
    if runs.is_empty():
        raise AuditorError("the input has no events. Check that the export worked")
    if len(runs) > 1:
        raise AuditorError(f"{holding} {len(runs):,} runs: {_first(runs)}. Choose one with --run")
    return str(runs[0])


def _without_attempt(branch: str) -> str:
    return re.sub(r"#\d+$", "", branch)


def names_in(trace: Trace, field: str, prefix: str = "", **having: str) -> pl.Series:
    """A column's distinct names as they first appear, of the events whose other fields are `having`."""
    found, columns = [pl.Series(dtype=pl.String)], {field, *having}
    for table in trace.store.tables(columns):
        if columns <= set(table.columns):
            names = table.filter(True, **having)[field].unique(maintain_order=True).cast(pl.String)
            found.append(names.filter(names.str.starts_with(prefix)))
    return pl.concat(found).unique(maintain_order=True)


def _first(names: pl.Series) -> str:
    return listing(names.sort().to_list(), 5)


def _the_one(names: Iterable[str], wanted: str, what: str, hint: str) -> str:
    matches = [name for name in names if name.startswith(wanted)]
    if wanted in matches:
        return wanted
    if not matches:
        raise AuditorError(f"the input has no {what} {wanted!r}. {hint}")
    if len(matches) > 1:
        raise AuditorError(f"{what} {wanted!r} could be {listing(sorted(matches), 5)}. Give more of the name")
    return matches[0]
