"""The graphs that must have no cycle: that of steps, and the same with each merged winner as one node."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from auditor.agents.conflicts import conflict_edges, scan_edges
from auditor.agents.facts import AgentFacts
from auditor.agents.steps import Steps
from auditor.columns.arrays import NEVER, NONE, Ints, factorize, pick, where
from auditor.columns.neighbours import Timeline, sharing
from auditor.core.isolation import LEVELS
from auditor.graph.edges import Edges, Kind


class Dependencies(NamedTuple):
    steps: Steps
    edges: Edges
    """Between nodes below `steps.count`, and hubs. A node belongs to the branch `steps.branch[node]`."""
    node: Ints
    """By step."""

    def node_of(self, rows: Ints) -> Ints:
        return self.node.take(self.steps.of(rows))


def dependency_graphs(facts: AgentFacts) -> Iterator[Dependencies]:
    """The graph of steps and then, if anything was merged, the graph of merged winners."""
    steps = Steps(facts)
    winners = steps.winners
    edges = Edges.concat([steps.lineage(), *conflict_edges(facts, steps)])
    if len(facts.relied_scans):
        edges = Edges.concat([edges, scan_edges(facts, steps, edges.size(steps.count))])
    yield _graph(facts, steps, edges, np.arange(steps.count, dtype=np.int32))
    if winners is not None:
        edges = _contracted(edges, winners)  # Under the same name, which lets the first graph go.
        yield _graph(facts, steps, edges, winners)


def _graph(facts: AgentFacts, steps: Steps, edges: Edges, node: Ints) -> Dependencies:
    if LEVELS[facts.log.config.isolation].realtime:
        edges = Edges.concat([edges, steps.realtime(edges.size(steps.count), node)])
    return _with_overwritten(facts, Dependencies(steps, edges, node))


def _contracted(edges: Edges, winners: Ints) -> Edges:
    node = np.concatenate([winners, np.arange(len(winners), edges.size(len(winners)), dtype=np.int32)])
    joined = replace(edges, source=node[edges.source], target=node[edges.target])
    return joined[joined.source != joined.target]


def _with_overwritten(facts: AgentFacts, graph: Dependencies) -> Dependencies:
    """Tell apart the rw edges that lead back to the node which was read from."""
    edges = graph.edges
    rw = where(edges.kind == Kind.RW)
    read = edges.before.take(rw)
    write, label = facts.source.take(read), facts.log.label.take(read)
    depends = (write != NEVER) & ((label == NONE) | (label != pick(facts.log.label, write)))
    rw, read_from = rw[depends], graph.node_of(write[depends])
    edges.kind[rw[read_from == edges.target.take(rw)]] = Kind.OVERWRITTEN
    among_blocks = (edges.target.take(rw) >= graph.steps.count) | (
        facts.log.label.take(write[depends]) != NONE
    )
    if not among_blocks.any():
        return graph
    later = _overwritten_in_block(facts, graph, edges.before[rw[among_blocks]])
    return graph._replace(edges=Edges.concat([edges, later]))


def _overwritten_in_block(facts: AgentFacts, graph: Dependencies, reads: Ints) -> Edges:
    """Among commuting writes, that node's later one needn't be the next, and no ww cycle betrays it."""
    writes = facts.branches.by(facts.branches.kept, sharing(facts.versions.writes, reads, facts.log.key))
    group = factorize(facts.log.key[writes], graph.node_of(writes))[0]
    seen = facts.versions.rank[writes].searchsorted(facts.versions.rank[facts.source[reads]])
    passed_over = np.where(facts.log.label[reads] == NONE, NEVER, facts.log.label[reads])
    later = Timeline(np.arange(len(writes)), group).after_by_another(
        group[seen], seen, facts.log.label[writes], passed_over
    )
    reads, overwrites = reads[later != NEVER], writes[later[later != NEVER]]
    edges = Edges.of(graph.node_of(reads), graph.node_of(overwrites), Kind.OVERWRITTEN, reads, overwrites)
    return edges[edges.source != edges.target]
