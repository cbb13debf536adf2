"""Makes what the excerpts of a scope found into what an audit of the whole would have."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import NEVER, Ints, Mask, Rows, joined_pairs, pick, where
from auditor.config import Config
from auditor.config.memory import require_memory
from auditor.core.allocator import release_memory
from auditor.core.report import Finding, Gap
from auditor.engine.causes import parties_of, rank_of, root_causes
from auditor.engine.coverage import Tally
from auditor.engine.drafts import Draft
from auditor.engine.excerpts.runs import DISCARDED
from auditor.engine.excerpts.scope import Scope
from auditor.engine.findings import Found
from auditor.engine.kinds import all_rules
from auditor.engine.naming import Names, Tainted, entries_of, identities, ids_of, unnamed
from auditor.engine.outcome import Outcome
from auditor.events.spill_buffer import SpillBuffer
from auditor.facts.taint import Handovers, spread_over
from auditor.rules.rule import Conflicts, RunGap

_FINDING_BYTES, _AFFECTED_BYTES, _HANDOVER_BYTES = 350, 45, 20
"""Half of what each takes, as `require_memory` counts."""
_OTHERWISE = "or check fewer rules with --select"
_BATCH = 10_000
_RULES = pl.Enum(sorted(all_rules("agents")))
_PARTIES = pl.Schema(
    {"culprit": pl.Int32(), "explains": pl.Boolean(), "ones": pl.List(pl.Int32), "others": pl.List(pl.Int32)}
)

_decode = msgspec.msgpack.Decoder(Finding).decode


class Piece(NamedTuple):
    """What one excerpt found, with the rows and branches of the whole scope."""

    findings: pl.DataFrame
    """Each as `data`, with no id yet, and what it takes to give it one."""
    tally: Tally
    run_gaps: list[RunGap]
    conflicts: list[Conflicts]
    observations: tuple[Rows, Rows]


def piece_of(
    facts: AgentFacts, branches: Ints, found: Found, tally: Tally, counted: list[RunGap | Conflicts]
) -> Piece:
    """`branches` gives the number that each has in the whole scope."""
    excerpt = facts.log.excerpt
    assert excerpt is not None
    moment, seen = excerpt.moment, excerpt.owned.take(facts.observations) & (not excerpt.seeks_cycles)
    tally.gaps += found.gaps
    return Piece(
        _table(facts, moment, branches, found.drafts),
        tally,
        [RunGap(each.gap, moment[each.rows]) for each in counted if isinstance(each, RunGap)],
        [
            Conflicts(*(np.where(end < 0, end, pick(moment, end)) for end in (each.source, each.target)))
            for each in [*found.conflicts, *counted]
            if isinstance(each, Conflicts)
        ],
        (moment[facts.observations[seen]], moment[facts.observed[seen]]),
    )


def _table(facts: AgentFacts, moment: Rows, branches: Ints, drafts: list[Draft]) -> pl.DataFrame:
    subjects = np.array([draft.subject for draft in drafts], np.int32)
    events, victims, number = (
        facts.log.events["run", "store"][subjects],
        branches[facts.branch[subjects]],
        branches.data,
    )
    for draft in drafts:
        draft.culprit = number[draft.culprit]
        draft.conflicts = [(number[one], number[other]) for one, other in draft.conflicts]
    alike = [
        None
        if draft.cycle
        else msgspec.json.encode((run if draft.branch is None else victim, draft.key, draft.key and store))
        for draft, (run, store), victim in zip(drafts, events.iter_rows(), victims.tolist(), strict=True)
    ]
    findings = unnamed("agents", drafts, events["run"].to_list())
    return pl.DataFrame(list(map(parties_of, drafts, victims.tolist())), _PARTIES, orient="row").with_columns(
        events["run"].cast(pl.String),
        subject=moment.take(subjects),
        seed=pick(moment, np.array([draft.seed for draft in drafts], np.int32), NEVER),
        certainty=pl.Series([draft.certainty for draft in drafts], dtype=pl.Int8),
        rank=pl.Series(list(map(rank_of, drafts)), dtype=pl.Int8),
        rule=pl.Series([draft.rule.name for draft in drafts], dtype=_RULES),
        alike=pl.Series(alike, dtype=pl.Binary),
        identity=pl.Series(identities(facts, drafts), dtype=pl.Binary),
        data=pl.Series(list(map(msgspec.msgpack.encode, findings)), dtype=pl.Binary),
    )


class Joiner:
    def __init__(self, scope: Scope, room: int, config: Config) -> None:
        self._scope, self._config, self._count = scope, config, 0
        self._tables: list[pl.DataFrame] = []
        self._data = SpillBuffer(room)
        """By the chunk of their subjects."""
        self._tally = Tally(gaps=[gap for gap in scope.index.gaps if gap.count])
        self._tally.skipped["events delivered twice"] = scope.duplicates
        self._runs_with = defaultdict[Gap, Mask](lambda: np.zeros(scope.runs, np.bool_))
        self._observations: list[tuple[Rows, Rows]] = []

    def add(self, piece: Piece) -> None:
        index, findings = self._scope.index, piece.findings.with_row_index("number", self._count)
        self._count += findings.height
        what = f"{self._count:,} findings or more"
        require_memory(self._count * _FINDING_BYTES, self._config, what, _OTHERWISE)
        self._data.deal(findings["number", "data"], self._chunks_of(findings))
        self._tables.append(findings.drop("data"))
        self._tally.add(piece.tally)
        for each in piece.run_gaps:
            self._runs_with[each.gap][index.run.take(index.segment.take(each.rows))] = True
        self._observations.append(piece.observations)

    def outcomes(self) -> Iterator[Outcome]:
        """It raises, if at all, before the first."""
        for gap, having in self._runs_with.items():
            self._tally.add_runs(gap, int(having.sum()), len(having))
        self._scope.index.forget_all_but_branches()
        release_memory()
        findings = _one_for_each_branch_and_key(pl.concat(self._tables))
        self._tables.clear()
        events, tainted = self._tainted(findings["seed"].to_numpy())
        ranked = (
            findings.select(pl.row_index(), *_PARTIES, "rank").sort("rank", maintain_order=True).drop("rank")
        )
        leaders = root_causes(findings.height, ((row[0], row[1:]) for row in ranked.iter_rows()))
        runs = findings["run"].to_list()
        names = Names(ids_of(findings["identity"], runs), runs, leaders)
        return self._told(names, findings["number"].to_numpy(), self._chunks_of(findings), events, tainted)

    def _told(
        self, names: Names, numbers: Ints, chunks: Ints, events: Rows, tainted: Tainted
    ) -> Iterator[Outcome]:
        yield Outcome(tally=self._tally)
        for own, runs, branches in self._scope.names(events):
            yield Outcome(
                suspects=names.taint(runs, branches, Tainted(tainted.draft[own], tainted.is_first[own]))
            )
        for chunk in np.unique(chunks).tolist():
            table, places = pl.concat(self._data.take(chunk)), where(chunks == chunk)
            data = table["data"].gather(table["number"].search_sorted(numbers[places]))
            for start in range(0, len(places), _BATCH):
                findings = list(map(_decode, data[start : start + _BATCH]))
                yield Outcome(names.given(places[start : start + _BATCH].tolist(), findings))

    def _tainted(self, seeds: Rows) -> tuple[Rows, Tainted]:
        index, places = self._scope.index, where(seeds != NEVER)
        if not len(places):
            return places, Tainted(places, places < 0)
        seen, effect = joined_pairs(self._observations.pop() for _ in range(len(self._observations)))
        links, branch = index.links, index.branch.take(index.segment)
        count = len(seen) + len(links.one)
        require_memory(
            count * _HANDOVER_BYTES, self._config, f"{count:,} ways for taint to spread", _OTHERWISE
        )
        handovers = Handovers(
            np.append(seen, links.one),
            np.append(branch.take(effect), links.other),
            np.append(effect, links.one),
        )
        del seen, effect
        taint = spread_over(branch, handovers, seeds[places])
        del handovers
        events, tainted = entries_of(taint, branch, index.flags & DISCARDED != 0, places)
        require_memory(
            len(events) * _AFFECTED_BYTES, self._config, f"{len(events):,} tainted branches", _OTHERWISE
        )
        return events, tainted

    def _chunks_of(self, findings: pl.DataFrame) -> Ints:
        return np.searchsorted(self._scope.bounds, findings["subject"].to_numpy(), "right") - 1


def _one_for_each_branch_and_key(findings: pl.DataFrame) -> pl.DataFrame:
    """In order. As in `tell_hits`, the surest tells and the earliest taints. Cycles are never alike."""
    group = "rule", "alike", pl.when(pl.col("alike").is_null()).then("number").alias("cycle")
    chosen = findings.select(*group, "seed", "certainty", "subject", "number").sort(
        "certainty", "subject", "number"
    )
    chosen = chosen.group_by("rule", "alike", "cycle").agg(
        pl.col("subject", "number").first(), pl.col("seed").min()
    )
    chosen = chosen.sort("subject", "rule", "number")
    return findings.drop("alike")[chosen["number"]].with_columns(chosen["seed"])
