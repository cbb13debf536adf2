"""What an input could not show, so that "clean" never means "nothing was checked"."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from auditor.agents.coverage import BOUND_READS, CUT
from auditor.columns.arrays import marked
from auditor.core.report import Coverage, Gap
from auditor.core.vocabulary import EFFECTS, Op
from auditor.core.wording import count, listing
from auditor.engine.kinds import all_rules, kind_of
from auditor.facts.protocol import Facts
from auditor.rules.rule import Conflicts, Rule, RunGap

_WORK = (Op.READ, Op.SCAN, Op.REBIND, Op.RECEIVE, *EFFECTS)
_BUSY = Gap("", "")
"""No gap, but counted like one: the runs that are not idle."""


@dataclass
class Tally:
    """Counts that add up over any partition of the runs."""

    runs: int = 0
    events: int = 0
    idle_runs: int = 0
    """Runs in which no finished branch accessed or did anything."""
    ops: set[tuple[str, Op]] = field(default_factory=set)
    skipped: Counter[str] = field(default_factory=Counter)
    gaps: list[Gap] = field(default_factory=list)
    start: int | None = None
    end: int | None = None
    """The whole trace's first and last time."""

    def add(self, other: "Tally") -> None:
        self.runs += other.runs
        self.events += other.events
        self.idle_runs += other.idle_runs
        self.ops |= other.ops
        self.skipped += other.skipped
        self.gaps += other.gaps

    def add_runs(self, gap: Gap, having: int, runs: int) -> None:
        """So many of these runs have one of the gaps that `count_into` yields."""
        if gap == _BUSY:
            self.runs, self.idle_runs = self.runs + runs, self.idle_runs + runs - having
        elif having:
            self.gaps.append(replace(gap, count=having))


def tally_of(facts: Facts) -> Tally:
    tally, runs = Tally(), len(facts.log.first_of_run)
    for each in count_into(tally, facts):
        if isinstance(each, RunGap):
            tally.add_runs(each.gap, int(marked(runs, facts.log.run.take(each.rows)).sum()), runs)
    return tally


def count_into(tally: Tally, facts: Facts) -> Iterator[RunGap | Conflicts]:
    """Counts the log's own events. What is counted by run is yielded, as a run may be in several excerpts."""
    log, branches, kind = facts.log, facts.branches, kind_of(facts)
    tally.events += log.size if log.excerpt is None else int(log.excerpt.owned.sum())
    tally.ops |= {(kind.name, op) for op in Op if len(log.own(log.rows(op)))}
    tally.skipped["events on ignored keys"] += len(log.own(log.ignored))
    worked = np.logical_or.reduce([branches.having(log.own(log.rows(op))) for op in _WORK])
    yield RunGap(_BUSY, branches.last[worked & ~branches.open])
    for each in kind.gaps(facts):
        if not isinstance(each, Gap):
            yield each
        elif each.count:
            tally.gaps.append(each)


def coverage_of(tally: Tally, enabled: list[Rule]) -> Coverage:
    answered = [rule.name for rule in enabled if _could_break(rule, tally)]
    relevant = {kind for kind, _ in tally.ops} or {"agents"}
    names = [rule.name for rule in enabled]
    fix = "Check the names of its ops and fields, and `select` and `ignore`"
    nothing = Gap("nothing in the input could have broken a rule that is on", fix, inconclusive=True)
    unchecked = [nothing] if not answered and tally.idle_runs < tally.runs else []
    return Coverage(
        checked=answered,
        unanswered=[rule.name for rule in enabled if rule.name not in answered and _applies(rule, relevant)],
        disabled=[name for name in all_rules() if name not in names],
        gaps=_added_up([*_with_cuts_listed(tally.gaps), *_input_gaps(tally), *unchecked]),
        skipped=dict(sorted((+tally.skipped).items())),
    )


def _applies(rule: Rule, kinds: set[str]) -> bool:
    """Checkpoints leave the rules of agent logs unanswered. To a database history they mean nothing."""
    return any(
        rule.name in all_rules(kind) for kind in kinds | ({"agents"} if "checkpoints" in kinds else kinds)
    )


def _could_break(rule: Rule, tally: Tally) -> bool:
    return any(
        all(any((kind, op) in tally.ops for op in group) for group in all_rules(kind)[rule.name].needs)
        for kind in {kind for kind, _ in tally.ops}
        if rule.name in all_rules(kind)
    )


def _input_gaps(tally: Tally) -> Iterator[Gap]:
    if not tally.events:
        yield Gap("there is no event to audit", "Check that the export worked", inconclusive=True)
    elif tally.idle_runs:
        yield Gap(
            "runs have no read, write or other effect by a branch whose outcome is logged",
            "Log what branches do, and a `commit`, `merge` or `rollback` for each",
            count=tally.idle_runs,
            inconclusive=tally.idle_runs == tally.runs,
        )
    ops = {op for kind, op in tally.ops if kind == "agents"}
    if ops and not ops & {Op.ROLLBACK, Op.DIVERGE}:
        yield Gap(
            "no branch is ever discarded",
            "If the system drops losing branches, log a `rollback` for each",
            ("phantom-commit", "counter-gap", "uncompensated-effect"),
        )
    if Op.WRITE in ops and not ops & {Op.READ, Op.SCAN}:
        yield Gap("no read is logged", "Log a `read` for each use of shared state", BOUND_READS)


def _with_cuts_listed(gaps: list[Gap]) -> Iterator[Gap]:
    cuts = [CUT.format(edge) for edge in ("start", "end")]
    yield from (gap for gap in gaps if gap.missing not in cuts)
    for cut in cuts:
        if runs := sorted(gap.fix for gap in gaps if gap.missing == cut):
            missing = f"{cut} {count(len(runs), 'run')}: {listing(runs)}. What is missing there is no finding"
            yield Gap(missing, "To audit every run whole, let exports overlap")


def _added_up(gaps: Iterable[Gap]) -> list[Gap]:
    counts: dict[Gap, int] = {}
    for gap in gaps:
        kind = replace(gap, count=0)
        counts[kind] = counts.get(kind, 0) + gap.count
    summed = (replace(gap, count=total) for gap, total in counts.items())
    return sorted(summed, key=lambda gap: (not gap.inconclusive, gap.missing, gap.fix))
