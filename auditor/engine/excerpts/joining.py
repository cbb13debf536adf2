"""Makes what the excerpts of a scope found into what an audit of the whole would have."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import NEVER, Ints, Mask, Rows, joined_pairs
from auditor.config import Config
from auditor.config.memory import require_memory
from auditor.core.report import CycleEdge, Evidence, Gap
from auditor.engine.coverage import Tally
from auditor.engine.drafts import Draft
from auditor.engine.excerpts.runs import DISCARDED
from auditor.engine.excerpts.scope import Scope, deal
from auditor.engine.findings import Found
from auditor.engine.naming import Names, Tainted, entries_of, identities, seeds_of
from auditor.engine.outcome import Outcome
from auditor.events.spill_buffer import SpillBuffer
from auditor.facts.taint import Handovers, spread_over
from auditor.rules.rule import Conflicts, RunGap

_DRAFT_BYTES, _AFFECTED_BYTES, _HANDOVER_BYTES = 350, 45, 20
"""Half of what each takes, as `require_memory` counts."""
_BATCH = 10_000
_NOTHING: list[Any] = []

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[str, list[Evidence], list[CycleEdge]]).decode


class Entry(msgspec.Struct, gc=False):
    draft: Draft
    """Without its words, which wait on disk."""
    run: str
    identity: bytes
    store: str | None


class Piece(NamedTuple):
    """What one excerpt found, with the rows and branches of the whole scope."""

    entries: list[Entry]
    words: list[bytes]
    tally: Tally
    run_gaps: list[RunGap]
    conflicts: list[Conflicts]
    observations: tuple[Rows, Rows]


def piece_of(
    facts: AgentFacts, branches: Ints, found: Found, tally: Tally, counted: list[RunGap | Conflicts]
) -> Piece:
    """`branches` gives the number that each has in the whole scope."""
    log, drafts = facts.log, found.drafts
    assert log.excerpt is not None
    moment, subjects = log.excerpt.moment, np.array([draft.subject for draft in drafts], np.int32)
    runs, stores = log.text("run", subjects), log.text("store", subjects)
    entries, words = list(map(Entry, drafts, runs, identities(facts, drafts), stores)), []
    row, branch = moment.data, branches.data
    for draft in drafts:
        words.append(_encode((draft.message, draft.evidence, draft.cycle)))
        draft.message, draft.members = "", ()
        draft.evidence = draft.cycle = _NOTHING
        draft.subject, draft.culprit = row[draft.subject], branch[draft.culprit]
        draft.seed = NEVER if draft.seed == NEVER else row[draft.seed]
        draft.conflicts = tuple((branch[one], branch[other]) for one, other in draft.conflicts)
    tally.gaps += found.gaps
    conflicts = [
        Conflicts(
            *(np.where(end < 0, end, moment.take(end, mode="clip")) for end in (each.source, each.target))
        )
        for each in [*found.conflicts, *counted]
        if isinstance(each, Conflicts)
    ]
    seen = log.excerpt.owned.take(facts.observations) & (not log.excerpt.seeks_cycles)
    return Piece(
        entries,
        words,
        tally,
        [RunGap(each.gap, moment[each.rows]) for each in counted if isinstance(each, RunGap)],
        conflicts,
        (moment[facts.observations[seen]], moment[facts.observed[seen]]),
    )


class Joiner:
    def __init__(self, scope: Scope, room: int, config: Config) -> None:
        self._scope, self._config = scope, config
        self._entries: list[Entry] = []
        self._words = SpillBuffer(room)
        """By the chunk of their subjects."""
        self._tally = Tally(gaps=[gap for gap in scope.index.gaps if gap.count])
        self._tally.skipped["events delivered twice"] = scope.duplicates
        self._runs_with = defaultdict[Gap, Mask](lambda: np.zeros(scope.runs, np.bool_))
        self._observations: list[tuple[Rows, Rows]] = []

    def add(self, piece: Piece) -> None:
        index, count = self._scope.index, len(self._entries) + len(piece.entries)
        what, otherwise = f"{count:,} findings or more", "or check fewer rules with --select"
        require_memory(count * _DRAFT_BYTES, self._config, what, otherwise)
        words = pl.DataFrame(
            {"number": np.arange(len(self._entries), count), "words": pl.Series(piece.words, dtype=pl.Binary)}
        )
        deal(self._words, words, self._chunks_of(piece.entries))
        self._entries += piece.entries
        self._tally.add(piece.tally)
        for each in piece.run_gaps:
            self._runs_with[each.gap][index.run.take(index.segment.take(each.rows))] = True
        self._observations.append(piece.observations)

    def outcomes(self) -> Iterator[Outcome]:
        for gap, runs in self._runs_with.items():
            self._tally.add_runs(gap, int(runs.sum()), len(runs))
        self._scope.index.forget_all_but_branches()
        branch = self._scope.index.branch.take(self._scope.index.segment)
        numbers = self._one_for_each_branch_and_key(branch)
        entries = [self._entries[number] for number in numbers]
        drafts = [entry.draft for entry in entries]
        victims = branch[[draft.subject for draft in drafts]].tolist()
        names = Names(drafts, [each.run for each in entries], [each.identity for each in entries], victims)
        events, tainted = self._tainted(drafts, branch)
        chunks = self._chunks_of(entries).tolist()
        del branch, entries, self._entries
        return self._told(names, drafts, numbers, chunks, events, tainted)

    def _told(
        self,
        names: Names,
        drafts: list[Draft],
        numbers: list[int],
        chunks: list[int],
        events: Rows,
        tainted: Tainted,
    ) -> Iterator[Outcome]:
        yield Outcome(tally=self._tally)
        for own, runs, branches in self._scope.names(events):
            yield Outcome(
                suspects=names.taint(runs, branches, Tainted(tainted.draft[own], tainted.is_first[own]))
            )
        for chunk, alike in groupby(range(len(drafts)), chunks.__getitem__):
            words, places = dict(pl.concat(self._words.take(chunk)).iter_rows()), list(alike)
            for start in range(0, len(places), _BATCH):
                batch = places[start : start + _BATCH]
                worded = (_worded(drafts[place], words.pop(numbers[place])) for place in batch)
                yield Outcome(names.findings("agents", batch, worded))

    def _one_for_each_branch_and_key(self, branch: Ints) -> list[int]:
        """The entries to report, in order. As in `tell_hits`, the surest tells and the earliest taints."""
        drafts = [entry.draft for entry in self._entries]
        chosen: dict[object, int] = {}
        for number in sorted(range(len(drafts)), key=lambda at: (drafts[at].certainty, drafts[at].subject)):
            draft, entry = drafts[number], self._entries[number]
            who = entry.run if draft.branch is None else int(branch[draft.subject])
            alike = (
                number if draft.conflicts else (draft.rule.name, who, draft.key, draft.key and entry.store)
            )
            first = drafts[chosen.setdefault(alike, number)]
            first.seed = min(first.seed, draft.seed)
        return sorted(chosen.values(), key=lambda at: (drafts[at].subject, drafts[at].rule.name, at))

    def _tainted(self, drafts: list[Draft], branch: Ints) -> tuple[Rows, Tainted]:
        index, (seeds, places) = self._scope.index, seeds_of(drafts)
        if not len(seeds):
            return seeds, Tainted(seeds, seeds < 0)
        seen, effect = joined_pairs(self._observations)
        self._observations.clear()
        links, otherwise = index.links, "or check fewer rules with --select"
        count = len(seen) + len(links.one)
        require_memory(
            count * _HANDOVER_BYTES, self._config, f"{count:,} ways for taint to spread", otherwise
        )
        handovers = Handovers(
            np.append(seen, links.one),
            np.append(branch.take(effect), links.other),
            np.append(effect, links.one),
        )
        del seen, effect
        taint = spread_over(branch, handovers, seeds)
        del handovers
        events, tainted = entries_of(taint, branch, index.flags & DISCARDED != 0, places)
        require_memory(
            len(events) * _AFFECTED_BYTES, self._config, f"{len(events):,} tainted branches", otherwise
        )
        return events, tainted

    def _chunks_of(self, entries: list[Entry]) -> Ints:
        return np.searchsorted(self._scope.bounds, [each.draft.subject for each in entries], "right") - 1


def _worded(draft: Draft, words: bytes) -> Draft:
    message, evidence, cycle = _decode(words)
    return msgspec.structs.replace(draft, message=message, evidence=evidence, cycle=cycle)
