"""Agent logs in which writes overlap in time: is there a cycle in whichever order they took effect?

Whatever is in doubt and can't be put as a choice between two writes is left out. That only lets more orders
through, so a "no" stands.
"""

from collections.abc import Iterator

import numpy as np

from auditor.agents.certainty import edge_certainty
from auditor.agents.dependencies import Dependencies
from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import NEVER, NONE, Ints, Mask, filled, marked, pick, sort_order, spread, where
from auditor.columns.frames import codes
from auditor.core.vocabulary import POSSIBLE, Op
from auditor.graph.components import strong_components
from auditor.graph.edges import Edges, Kind
from auditor.graph.solver.polygraph import Accesses, Chains, Polygraph

_MOST_OVERLAPPING = 32
"""How many later writes of its key a write is compared with."""


def open_polygraphs(
    facts: AgentFacts, graph: Dependencies, suspects: Ints
) -> Iterator[tuple[Ints, Polygraph]]:
    """The regions of the graph around these nodes in which orders interact, each with its nodes."""
    branches, steps = facts.branches, graph.steps
    runs = marked(len(facts.log.scope_starts), branches.scope[steps.branch[suspects]])
    concerned = runs[branches.scope] & branches.kept
    trusted = (facts.bindings.certainty < POSSIBLE) & (codes(facts.log.events["certainty"]) < POSSIBLE)
    trusted &= facts.in_graph | (facts.log.op == Op.SPAWN) | (facts.log.op == Op.MERGE)
    writes, reads = (
        facts.branches.by(concerned, rows) for rows in (facts.versions.writes, facts.relied_reads_and_rebinds)
    )
    writes, reads = writes[trusted[writes] & (facts.log.label[writes] == NONE)], reads[trusted[reads]]
    chains = _chains(facts, graph, writes, reads)
    sure, doubtful = _pairs(facts, chains)

    logged = _certain(facts, graph, concerned, trusted)
    missed = _missed_writes(facts, graph, chains, reads[facts.source[reads] == NEVER], doubtful)
    polygraph = Polygraph(Edges.concat([logged, chains.edges(sure)[0], missed]), steps.count, chains)
    either_way = chains.edges(np.concatenate([doubtful, chains.opposite(doubtful)]))[0]
    conceivable = Edges.concat([polygraph.edges, either_way])
    region = strong_components(conceivable.source, conceivable.target, steps.count)
    wanted = np.unique(region[suspects])
    return polygraph.split(region, wanted[np.bincount(region)[wanted] > 1])


def _accesses(graph: Dependencies, rows: Ints) -> Accesses:
    return Accesses(graph.node_of(rows), rows)


def _chains(facts: AgentFacts, graph: Dependencies, writes: Ints, reads: Ints) -> Chains:
    """Each write is a chain by itself."""
    chain_of = filled(facts.log.size, NONE)
    chain_of[writes] = np.arange(len(writes))
    chain = pick(chain_of, facts.source[reads])
    order = where(chain != NONE)
    order = order[sort_order(chain[order])]
    written = _accesses(graph, writes)
    return Chains(facts.log.key[writes], written, written, chain[order], _accesses(graph, reads[order]))


def _pairs(facts: AgentFacts, chains: Chains) -> tuple[Ints, Ints]:
    """The logged order of nearby writes, as the choices that are sure and those that are doubtful."""
    rows, key = chains.head.row, chains.key
    is_settled = facts.versions.order_certainty(rows, np.roll(rows, -1)) < POSSIBLE
    sure, doubtful = [], []
    first = np.arange(len(rows))
    for distance in range(1, _MOST_OVERLAPPING + 1):
        first = first[pick(key, first + distance) == key[first]]
        second = first + distance
        is_sure = facts.versions.order_certainty(rows[first], rows[second]) < POSSIBLE
        sure.append(chains.choice(first[is_sure], second[is_sure]))
        doubtful.append(chains.choice(first[~is_sure], second[~is_sure]))
        # Past a sure write that overlaps none after it, the rest follows.
        first = first[~(is_sure & is_settled[second])]
        if not len(first):
            break
    return np.concatenate(sure), np.sort(np.concatenate(doubtful))


def _certain(facts: AgentFacts, graph: Dependencies, branches: Mask, trusted: Mask) -> Edges:
    """These branches' edges that rest on nothing doubtful. One through a hub stands for many, which may."""
    edges = graph.edges[np.maximum(graph.edges.source, graph.edges.target) < graph.steps.count]
    edges = edges[branches[graph.steps.branch[edges.source]]]
    untrusted = where(~trusted)
    sure = edge_certainty(facts, edges.kind, edges.before, edges.after) < POSSIBLE
    return edges[sure & ~np.isin(edges.before, untrusted) & ~np.isin(edges.after, untrusted)]


def _missed_writes(
    facts: AgentFacts, graph: Dependencies, chains: Chains, reads: Ints, doubtful: Ints
) -> Edges:
    """A read of what no event wrote also comes before the writes that overlap the next one."""
    following = facts.versions.rank[chains.head.row].searchsorted(facts.slot[reads])
    reads, following = (
        column[pick(chains.key, following) == facts.log.key[reads]] for column in (reads, following)
    )
    first, second = chains.sides(doubtful)
    starts = first.searchsorted(following)
    rows, owner = spread(starts, first.searchsorted(following, "right") - starts)
    read, write = _accesses(graph, reads[owner]), chains.head[second[rows]]
    edges = Edges.of(read.node, write.node, Kind.RW, read.row, write.row)
    return edges[edges.source != edges.target]
