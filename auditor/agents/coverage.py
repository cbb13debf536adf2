"""What an agent log lacks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from auditor.agents.facts import AgentFacts
from auditor.agents.rules.overwrites import lost_updates
from auditor.agents.rules.serializability import cycles
from auditor.agents.scans import MOST_MISSED
from auditor.columns.arrays import NEVER, NONE, Ints, Mask, filled, marked, sort_order, where
from auditor.columns.frames import integers, present
from auditor.columns.neighbours import next_alike
from auditor.core.report import Gap
from auditor.core.vocabulary import Op
from auditor.facts.log import Log
from auditor.rules.rule import Conflicts, Hits, RunGap, Witness

CUT = "the {} of the export cuts"
BOUND_READS = ("phantom-commit", "soft-read-rebinding", "pin-violation", "non-serializable", "lost-update")
_SAW_UNSETTLED = Gap(
    "a kept branch saw the work of a branch whose outcome isn't logged",
    "Export the log after the run has ended; the unfinished-branch warnings name the branches",
    ("phantom-commit",),
    inconclusive=True,
)
RACE_UNSETTLED = Gap(
    "runs have a race that is a fault if branches with no logged outcome were kept",
    "Log a `commit`, `merge` or `rollback` for each; the unfinished-branch warnings name them",
    ("lost-update", "non-serializable"),
    inconclusive=True,
)


def gaps(facts: AgentFacts) -> Iterator[Gap | RunGap | Conflicts]:
    log, branches, cut = facts.log, facts.branches, facts.cut
    if (writers := unsettled_writers(facts)).any():
        yield from _racing_without_outcome(facts, writers)
    if (awaited := _awaited(facts)).any():
        observer, other = facts.branch.take(facts.observations), facts.branch.take(facts.observed)
        exposed = where(branches.kept.take(observer) & awaited.take(other))
        exposed = exposed[~branches.spawn_tree.contains(other[exposed], observer[exposed])]
        yield RunGap(_SAW_UNSETTLED, log.own(facts.observations[exposed]))
    for edge, runs in (("start", cut.at_start), ("end", cut.at_end)):
        firsts = log.own(log.first_of_run[runs])
        # One for each, with the run as its fix. `auditor.engine.coverage` makes a list of them.
        for run in log.text("run", firsts[log.position(firsts) == 0] if len(firsts) else firsts):
            yield Gap(CUT.format(edge), run, count=1)
    if len(log.rows(Op.SCAN)):
        yield Gap(
            f"scans lack over {MOST_MISSED} keys that were there, and only the newest was followed up",
            "If a search is filtered, leave out its `value` and log a `read` of each result",
            ("non-serializable",),
            len(log.own(facts.scans.crowded)),
            inconclusive=True,
        )

    reads = log.own(log.rows(Op.READ, Op.REBIND))
    unversioned = facts.versions.code.take(reads) == NONE
    yield Gap(
        "reads have no version, so they were bound by value or by order",
        "Log the `version` that each read saw and each write made",
        BOUND_READS,
        int(unversioned.sum()),
    )
    yield Gap(
        "reads saw a version that no event wrote, though it is newer than one that an event did",
        "Export the logs of every party that writes these keys",
        BOUND_READS,
        len(_from_missing_writes(facts, reads[~unversioned])),
    )
    yield Gap(
        "reads may have come before or after another branch's write, for all that clocks and values tell",
        "Log a numbered `version` on each read and write, or one `seq` that all processes share",
        BOUND_READS,
        len(log.own(_may_hide_a_fault(facts))),
        inconclusive=True,
    )
    if log.excerpt is None:
        yield holes(log)
    yield Gap(
        "calls have no id, so repeats can't be told from new calls",
        "Log an `id` for each intended effect",
        ("duplicate-effect",),
        log.events["id"].gather(log.own(log.rows(Op.CALL))).null_count(),
    )
    yield Gap(
        "receives match no send",
        "Export the senders' logs too",
        ("phantom-commit",),
        int((facts.source[log.own(log.rows(Op.RECEIVE))] == NEVER).sum()),
    )


def _awaited(facts: AgentFacts) -> Mask:
    """By branch: its outcome should be in the log, and isn't."""
    branches = facts.branches
    awaited: Mask = branches.open & ~branches.quarantined & ~facts.cut.at_end[branches.run]
    return awaited


def unsettled_writers(facts: AgentFacts) -> Mask:
    return _awaited(facts) & facts.branches.having(facts.log.rows(Op.WRITE))


def were_kept(facts: AgentFacts, wanted: Mask) -> AgentFacts:
    """The scopes that have none of these branches are discarded whole, so that they cost nothing."""
    branches = facts.branches
    concerned = marked(len(facts.log.scope_starts), branches.scope[wanted]).take(branches.scope)
    rollback = branches.first_rollback * concerned
    return facts.supposing(replace(branches, chosen=branches.chosen | wanted, first_rollback=rollback))


def _racing_without_outcome(facts: AgentFacts, writers: Mask) -> Iterator[RunGap | Conflicts]:
    """Those of these open branches that would lose an update or be on a cycle, were they kept."""
    log, branches, supposed = facts.log, facts.branches, were_kept(facts, writers)
    racing = [filled(0, 0)]
    if log.excerpt is None or not log.excerpt.seeks_cycles:
        (lost,) = (each for each in lost_updates.find(supposed) if isinstance(each, Hits))
        write, erased = (lost.evidence[role][0] for role in ("write", "lost"))
        own = np.isin(write, log.own(write))
        racing += [facts.branch[write[own]], facts.branch[erased[own]]]
    for each in cycles.find(supposed):
        if isinstance(each, Witness):
            racing.append(np.array(each.members, np.int32))
        elif isinstance(each, Conflicts):
            yield each
    involved = np.concatenate(racing)
    yield RunGap(RACE_UNSETTLED, branches.start[involved[writers[involved]]])


def _may_hide_a_fault(facts: AgentFacts) -> Ints:
    """Another source that the times allow these reads might be a loser's write, or make a lost update."""
    log, branches, reads = facts.log, facts.branches, facts.bindings.unplaced
    reads = branches.by(~branches.discarded, reads[~facts.replaced[reads]])
    if not len(reads):
        return reads
    writes, key = log.rows(Op.WRITE), log.key[reads]
    overwrites = next_alike(reads, writes, facts.branch, log.key) != NEVER
    withdrawn = writes[facts.visibility.until[writes] != NEVER]
    return reads.compress((overwrites & (log.label[reads] == NONE)) | np.isin(key, log.key[withdrawn]))


def holes(log: Log) -> Gap:
    return Gap(
        "runs number their events one by one but skip some `seq`, so events may be missing",
        "Check that the export is complete",
        count=_runs_with_holes(log),
    )


def _runs_with_holes(log: Log) -> int:
    """Where most steps of `seq` aren't 1, it is some wider counter, and its holes mean nothing."""
    seq = log.events["seq"]
    if seq.null_count() == log.size:
        return 0
    order = sort_order(log.run) if log.joins_runs else slice(None)
    numbers, run_of, runs = integers(seq)[order], log.run[order], len(log.first_of_run)
    odd = where((np.diff(numbers) != 1) & (run_of[1:] == run_of[:-1]))
    run = run_of[odd]
    unnumbered = marked(runs, run[numbers[odd + 1] <= numbers[odd]]) | marked(
        runs, log.run[~present(seq) | (log.by_clock != 0)]
    )
    skips = np.bincount(run, minlength=runs)
    return int(((skips > 0) & (2 * skips < np.bincount(run_of)) & ~unnumbered).sum())


def _from_missing_writes(facts: AgentFacts, reads: Ints) -> Ints:
    outside = reads[where(facts.source.take(reads) == NEVER)]
    return outside[facts.slot.take(outside) > facts.versions.key_starts.take(facts.log.key.take(outside))]
