"""Cuts the kept branches into steps, the nodes whose order decides serializability."""

import numpy as np

from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import (
    NEVER,
    NONE,
    Ints,
    changes,
    filled,
    greatest,
    least,
    minor_of,
    pair,
    sort_order,
    where,
)
from auditor.columns.forest import connected
from auditor.core.lazy import lazy
from auditor.core.vocabulary import Op
from auditor.graph.edges import Edges, Kind, realtime_edges


class Steps:
    """Steps are numbered by when they end, so that in a healthy run most edges go forward."""

    def __init__(self, facts: AgentFacts) -> None:
        self._facts = facts
        branches, kept = facts.branches, facts.branches.kept
        spawns = facts.branches.by(
            kept & (branches.parent != NONE) & kept[branches.parent], facts.log.rows(Op.SPAWN)
        )
        self._spawns, self._parents = spawns, branches.parent[facts.branch[spawns]]
        joined = kept[branches.merge_sources] & kept[facts.branch[branches.merges]]
        self._merges, self._sources = branches.merges[joined], branches.merge_sources[joined]
        own_cuts = [self._merges, facts.branches.by(kept, facts.log.rows(Op.COMMIT))]
        if branches.external.any():
            own_cuts.append(where((kept & branches.external)[facts.branch]))
        own = np.concatenate(own_cuts)

        # Every step ends at a cut, and a branch's last at one that never comes.
        self._kept = where(kept)
        cut_branch = np.concatenate([self._parents, facts.branch[own], self._kept], dtype=np.int32)
        cut_row = np.concatenate([spawns, own, filled(len(self._kept), NEVER)], dtype=np.int32)
        order = sort_order(cut_branch, cut_row)
        cut_branch, cut_row = cut_branch[order], cut_row[order]
        self._cuts = pair(cut_branch, cut_row)
        self.count = len(order)

        is_last = cut_row == NEVER
        end = np.where(is_last, branches.lifetime[1][cut_branch], cut_row)
        by_end = sort_order(end, is_last.view(np.int8))
        self._number = np.empty(self.count, np.int32)
        self._number[by_end] = np.arange(self.count, dtype=np.int32)
        self.branch, self.end = cut_branch[by_end], end[by_end]
        """By step."""
        self._continued = where(~is_last)
        self._first_cut = filled(branches.count, 0)
        self._first_cut[self._kept] = where(changes(cut_branch))

    def at(self, branches: Ints, moments: Ints) -> Ints:
        """Each kept branch's step at a moment. A cut is the end of its step."""
        return self._number.take(self._cut_at(branches, moments))

    def of(self, rows: Ints) -> Ints:
        return self.at(self._facts.branch.take(rows), rows)

    def lineage(self) -> Edges:
        """The edge from one step of a branch to its next has no event behind it."""
        number, children = self._number, self._facts.branch[self._spawns]
        spawns, merges = self._spawns, self._merges
        return Edges.concat(
            [
                Edges.of(number[self._continued], number[self._continued + 1], Kind.LINEAGE, NEVER, NEVER),
                Edges.of(self.at(self._parents, spawns), self._first(children), Kind.LINEAGE, spawns, spawns),
                Edges.of(self.at(self._sources, merges), self._after(merges), Kind.LINEAGE, merges, merges),
            ]
        )

    def realtime(self, first_hub: int, node: Ints) -> Edges:
        """A branch lasts as long as the merged winners that it is part of. One with no event has no start."""
        branches, kept = self._facts.branches, self._kept
        first, last = self._first(kept), self.at(kept, filled(len(kept), NEVER))
        ends, starts = filled(self.count, NONE), filled(self.count, NONE)
        ends[self._number[self._continued]] = starts[self._number[self._continued + 1]] = minor_of(
            self._cuts[self._continued]
        )
        ends[last] = branches.lifetime[1][kept]
        starts[first] = np.where(
            (branches.start[kept] == NEVER) & (branches.merged_at[kept] == branches.lifetime[0][kept]),
            NONE,
            branches.lifetime[0][kept],
        )
        start, end = (
            least(self.count, node, starts)[node[first]],
            greatest(self.count, node, ends)[node[last]],
        )
        start = np.where(start == NONE, NEVER, start)
        return realtime_edges(branches.scope[kept], node[first], node[last], start, end, first_hub)

    @lazy
    def winners(self) -> Ints | None:
        """By step: the last step of its merged winner, or itself. None if nothing was merged."""
        if not len(self._merges):
            return None
        after = self._after(self._merges)
        group = connected(
            self.count,
            np.concatenate([self.of(self._merges), self.at(self._sources, self._merges)]),
            np.concatenate([after, after]),
        )
        return greatest(self.count, group, np.arange(self.count))[group]

    @property
    def settled_at(self) -> Ints:
        """By step: the event that ends its merged winner, or itself."""
        return self.end if self.winners is None else self.end.take(self.winners)

    def _cut_at(self, branches: Ints, moments: Ints) -> Ints:
        # Most events are in their branch's first step, which needs no search.
        wanted = pair(branches, moments)
        place = self._first_cut.take(branches)
        later = where(self._cuts.take(place) < wanted)
        place[later] = self._cuts.searchsorted(wanted[later])
        return place

    def _first(self, branches: Ints) -> Ints:
        return self._number[self._first_cut[branches]]

    def _after(self, cuts: Ints) -> Ints:
        return self._number[self._cut_at(self._facts.branch[cuts], cuts) + 1]
