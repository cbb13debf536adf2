"""Kept work that no serial run could have produced."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from math import inf
from time import monotonic
from typing import NamedTuple

import numpy as np

from auditor.agents.certainty import edge_certainty, turn_certainty
from auditor.agents.conflicts import edges_of_excerpt
from auditor.agents.dependencies import Dependencies, dependency_graphs
from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import NEVER, Ints, Mask, filled, marked
from auditor.config.units import seconds
from auditor.core.report import Gap
from auditor.core.vocabulary import INFERRED, POSSIBLE, Op
from auditor.graph.cycles import find_cycles
from auditor.graph.edges import Kind, Link
from auditor.graph.solver.deadline import Deadline, OutOfTime
from auditor.rules.refutations import OUT_OF_TIME, tell_refutation
from auditor.rules.rule import Conflicts, Ordering, Rule, Witness

NON_SERIALIZABLE = Rule(
    name="non-serializable",
    severity="error",
    summary="The kept branches' reads and writes fit no serial order.",
    why="Each branch may be right by itself, but together they give a state that no run of them one after "
    "another could give, so invariants that each one checked can be broken.",
    remedy="serialize",
    fix="Check each branch's reads against the others' writes before merging, and run the conflicting ones "
    "one after another.",
    example="A read x version=0; B read y version=0; A write y version=1; B write x version=1; "
    "root merge A; root merge B; root commit",
    legal="A read x version=0; A write y version=1; root merge A; root commit; B read y version=1; B "
    "write x version=1; B commit",
    needs=((Op.WRITE,),),
    depth=3,
)


class CyclicComponent(NamedTuple):
    nodes: Ints
    witness: Witness

    @property
    def is_sure(self) -> bool:
        return self.witness.certainty < POSSIBLE


@NON_SERIALIZABLE.detector
def cycles(facts: AgentFacts) -> Iterator[Witness | Gap | Conflicts]:
    """Cycles among steps, and those among merged winners that don't just repeat one of them."""
    excerpt = facts.log.excerpt
    if excerpt is not None and not excerpt.seeks_cycles:
        yield Conflicts(*edges_of_excerpt(facts, excerpt.owned))
        return
    components: list[CyclicComponent] = []
    spent = defaultdict[int, float](float)
    for graph in dependency_graphs(facts):
        size = graph.steps.count
        components = [CyclicComponent(graph.node[nodes], witness) for nodes, witness in components]
        found = _logged_cycles(
            facts, graph, _covered(size, [component for component in components if component.is_sure])
        )
        if doubted := [component.nodes for component in found if not component.is_sure]:
            found = _with_news(
                size, found, _cycles_in_any_order(facts, graph, np.concatenate(doubted), spent)
            )
        components, steps, node = _with_news(size, components, found), graph.steps, graph.node
        del graph  # Its edges would otherwise stay while the next are made.
    for nodes, witness in components:
        witness.members = steps.branch.take(nodes).tolist()
        if excerpt is None or excerpt.owned[steps.end[node[nodes[0]]]]:
            yield witness
    yield from (OUT_OF_TIME for taken in spent.values() if taken == inf)


def _covered(size: int, components: list[CyclicComponent]) -> Mask:
    return marked(size, np.concatenate([filled(0, 0), *(component.nodes for component in components)]))


def _with_news(size: int, old: list[CyclicComponent], new: list[CyclicComponent]) -> list[CyclicComponent]:
    """Of two components that share a node the old one stays, unless only the new one is sure."""
    if not old or not new:
        return old + new
    told, sure = _covered(size, old), _covered(size, [component for component in old if component.is_sure])
    new = [component for component in new if not (sure if component.is_sure else told)[component.nodes].any()]
    replaced = _covered(size, new)
    return [component for component in old if component.is_sure or not replaced[component.nodes].any()] + new


def _logged_cycles(facts: AgentFacts, graph: Dependencies, told: Mask) -> list[CyclicComponent]:
    """The cycles with the writes in the order in which they are logged."""
    cycles = find_cycles(graph.edges, graph.steps.count, facts.log.config.isolation)
    cycles = [cycle for cycle in cycles if not told[cycle.members].any()]
    if not cycles:
        return []
    links = [link for cycle in cycles for link in cycle.links]
    kind, before, after = _columns(links)[2:]
    starts = np.cumsum([0, *(len(cycle.links) for cycle in cycles[:-1])])
    certainty = np.maximum(
        edge_certainty(facts, kind, before, after), turn_certainty(facts, kind, before, after, starts)
    )
    orderings, sureness = (
        iter(_orderings(facts, graph, links)),
        np.maximum.reduceat(certainty, starts).tolist(),
    )
    lengths = np.add.reduceat(before != NEVER, starts, dtype=np.int64).tolist()
    return [
        CyclicComponent(cycle.members, Witness(cycle.anomaly, list(islice(orderings, length)), doubt))
        for cycle, length, doubt in zip(cycles, lengths, sureness, strict=True)
    ]


def _cycles_in_any_order(
    facts: AgentFacts, graph: Dependencies, suspects: Ints, spent: dict[int, float]
) -> list[CyclicComponent]:
    """`spent` is the time that each run's searches have taken, which is infinite once it has run out."""
    from auditor.agents.open_orders import open_polygraphs
    from auditor.graph.solver.solving import solve
    from auditor.graph.solver.time_points import Schedule

    limit, components = seconds(facts.log.config.time_limit), []
    for nodes, polygraph in open_polygraphs(facts, graph, suspects):
        run, began = int(facts.branches.run[graph.steps.branch[nodes[0]]]), monotonic()
        try:
            answer = solve(polygraph, facts.log.config.isolation, nodes, Deadline(limit - spent[run]))
        except OutOfTime:
            spent[run] = inf
            continue
        spent[run] += monotonic() - began
        for refutation in [] if isinstance(answer, Schedule) else answer:
            witness = tell_refutation(facts, refutation, partial(_orderings, facts, graph), INFERRED)
            components.append(CyclicComponent(nodes[refutation.members], witness))
    return components


def _columns(links: Sequence[Link]) -> Ints:
    return np.fromiter(chain.from_iterable(links), np.int64).reshape(-1, len(Link._fields)).T


def _orderings(facts: AgentFacts, graph: Dependencies, links: Sequence[Link]) -> list[Ordering]:
    """A branch that merely goes on to its next step is no edge between branches."""
    columns = _columns(links)
    source_step, target_step, kind, before, after = columns[:, columns[3] != NEVER]
    source, target = facts.branch[before], facts.branch[after]
    timed, spawned = kind == Kind.REALTIME, (kind == Kind.LINEAGE) & (facts.log.op[after] == Op.SPAWN)
    merged = (kind == Kind.LINEAGE) & ~spawned
    source[timed], target[timed] = (
        graph.steps.branch[source_step[timed]],
        graph.steps.branch[target_step[timed]],
    )
    source[spawned], source[merged] = (
        facts.branches.parent[target[spawned]],
        facts.branches.source_of(after[merged]),
    )
    labels = np.array([each.label for each in Kind], object)[kind]
    return list(map(Ordering, *(column.tolist() for column in (before, after, labels, source, target))))
