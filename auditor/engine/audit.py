"""Audits a trace part by part. The report doesn't depend on how the runs were split into parts."""

import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import polars as pl

from auditor.config import Config
from auditor.config.memory import NoRoomError
from auditor.core.progress import Progress, silent
from auditor.core.report import Report
from auditor.engine.coverage import Tally, tally_of
from auditor.engine.derivation import derive_facts
from auditor.engine.findings import finish, run_rules
from auditor.engine.outcome import Outcome
from auditor.engine.oversized import audit_again, audit_oversized
from auditor.engine.partitions import map_parts
from auditor.engine.scopes import survey_of
from auditor.engine.selection import enabled_rules
from auditor.engine.verdict import Judge
from auditor.engine.window import Window
from auditor.events.trace import Trace


def audit_part(events: pl.DataFrame, config: Config) -> Outcome:
    """`events` holds whole runs, each with its rows in file order."""
    built = derive_facts(events, config)
    outcome = Outcome(
        problems=built.problems, tally=Tally(skipped=Counter({"events delivered twice": built.duplicates}))
    )
    for facts in built.facts:
        tally = tally_of(facts)  # First, so that its large temporaries don't add to the rules' peak.
        found = run_rules(facts, enabled_rules(config))
        findings, suspects = finish(facts, found.drafts)
        outcome.add(Outcome(findings, suspects, [], found.levels, tally))
        outcome.tally.gaps += found.gaps
    return outcome


def _audit_within(window: Window | None, events: pl.DataFrame, config: Config) -> Outcome:
    """`events` holds whole scopes."""
    try:
        return audit_part(window.relevant(events) if window else events, config)
    except NoRoomError as error:
        return Outcome(overfull=(events["run"][0], error.with_traceback(None)))


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Findings hold no reference cycles, and the collector would walk them all again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Audit:
    """One audit. Making it checks the settings, so a mistake is refused before any log is read."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._judge = Judge(config)

    @_without_cycle_collection()
    def of(self, trace: Trace, progress: Progress = silent) -> Report:
        """The report's long lists may be on disk: see `spools.gathered`."""
        progress("auditing", 0, trace.height)
        surveyed = survey_of(trace, self._config)
        whole = Outcome(
            tally=Tally(
                skipped=Counter(trace.skipped),
                gaps=trace.gaps + surveyed.gaps,
                start=surveyed.export.start,
                end=surveyed.export.end,
            ),
        )

        def outcomes() -> Iterator[Outcome]:
            config, audit, done = self._config, partial(_audit_within, self._judge.window), []
            for runs, found in audit_oversized(trace.store, surveyed, config):
                done.append(runs)
                yield from found
            for outcome in map_parts(audit, trace, config, done):
                yield from audit_again(trace.store, surveyed, config, audit, outcome)
                progress("auditing", whole.tally.events, trace.height)

        return self._judge.report(whole, outcomes(), trace)
