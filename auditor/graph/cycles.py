"""Finds the cycles that count at an isolation level, and a short witness of each.

Whether a component has one is decided exactly, on columns. Only the choice of witness is a bounded search.
"""

from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from auditor.columns.arrays import (
    NONE,
    Ints,
    Mask,
    changes,
    greatest,
    least,
    marked,
    sort_order,
    spread,
    where,
)
from auditor.core.isolation import Isolation
from auditor.graph.anomalies import (
    ANOMALIES,
    G0,
    G1B,
    G1C,
    G2_ITEM,
    G_NONADJACENT,
    G_SINGLE,
    Anomaly,
    classify,
)
from auditor.graph.components import may_be_on_cycles, on_cycles, places_in, strong_components
from auditor.graph.edges import Edges, Kind, Link
from auditor.graph.witnesses import WitnessSearch

# The search for one class may cross its component this many times, until that comes to so many edges.
_CROSSINGS = 32
_MOST_EDGES = 200_000


@dataclass(slots=True)
class Cycle:
    anomaly: str
    """Adya's name for the witness."""
    members: Ints
    """The real nodes of its strongly connected component, in order."""
    links: list[Link]
    """The witness, from its lowest node."""


def find_cycles(edges: Edges, nodes: int, isolation: Isolation) -> list[Cycle]:
    """One for each strongly connected component with a cycle that counts, in the order of their lowest nodes.

    Every edge given is used, so pass real-time edges only where they count.
    """
    wanted = may_be_on_cycles(edges, nodes)
    if not wanted.any():
        return []
    source, target = edges.source[wanted], edges.target[wanted]
    labels = strong_components(source, target, edges.size(nodes))
    cyclic = on_cycles(labels, nodes)
    wanted[wanted] = cyclic[source] & (labels[source] == labels[target])
    edges = edges[where(wanted)]
    if not len(edges):
        return []

    # From here on only the nodes of these components exist, and a component is named after its lowest node.
    names, renamed = where(cyclic), np.cumsum(cyclic) - 1
    edges = Edges.of(renamed[edges.source], renamed[edges.target], edges.kind, edges.before, edges.after)
    real = int(cyclic[:nodes].sum())
    component = least(len(labels), labels[names], np.arange(len(names)))[labels[names]]

    edges = edges[
        sort_order(component[edges.source], edges.source, edges.kind, edges.target, edges.before, edges.after)
    ]
    offsets = where(changes(component[edges.source]))
    lowest, sizes = component[edges.source[offsets]], np.diff(offsets, append=len(edges))

    # Thousands of runs with one bug have components of one shape. Only the first of each shape is searched,
    # with the place of each edge in its component standing in for its events.
    first_alike = _first_alike(edges, real, component, offsets)
    searched = where(first_alike == np.arange(len(offsets)))
    rows, owner = spread(offsets[searched], sizes[searched])
    place = rows - offsets[searched][owner]
    sample = Edges.of(edges.source[rows], edges.target[rows], edges.kind[rows], place, place)
    found = _witnesses(sample, real, component, isolation)
    shapes = [found.get(each, []) for each in lowest[searched].tolist()]

    shape = searched.searchsorted(first_alike)
    lengths = np.array([len(links) for links in shapes])
    hops = np.array([link[2:] for links in shapes for link in links], np.int64).reshape(-1, 3)
    hop, owner = spread((lengths.cumsum() - lengths)[shape], lengths[shape])
    first, last = offsets[owner] + hops[hop, 1], offsets[owner] + hops[hop, 2]
    ends = names[edges.source[first]].tolist(), names[edges.target[last]].tolist()
    kinds = np.array(list(Kind), object)[hops[hop, 0]]
    links = map(Link, *ends, kinds, edges.before[first].tolist(), edges.after[last].tolist())
    anomalies = [classify([link.kind for link in each]).name if each else "" for each in shapes]
    members = _by_component(names[:real], component[:real]).values()
    return [
        Cycle(anomalies[own], nodes, list(islice(links, len(shapes[own]))))
        for own, nodes in zip(shape.tolist(), members, strict=True)
        if shapes[own]
    ]


def _first_alike(edges: Edges, nodes: int, component: Ints, offsets: Ints) -> Ints:
    """For each component, the first that has the same edges once the nodes of each are numbered from 0."""
    order = sort_order(component)
    local = (np.arange(len(order)) - component[order].searchsorted(component[order]))[places_in(order)]
    table = np.stack([local[edges.source], local[edges.target], edges.kind, edges.source < nodes], axis=1)
    table = table.astype(np.int32)
    data, bounds = table.tobytes(), (np.append(offsets, len(edges)) * table[0].nbytes).tolist()
    firsts: dict[bytes, int] = {}
    return np.array([firsts.setdefault(data[a:b], at) for at, (a, b) in enumerate(pairwise(bounds))])


def _witnesses(edges: Edges, nodes: int, component: Ints, isolation: Isolation) -> dict[int, list[Link]]:
    """By component, for those of these edges that have a cycle that counts."""
    present = marked(len(component), edges.source)
    starts = {
        anomaly: _by_component(where(own), component[:nodes][own])
        for anomaly, mask in _starts(edges, nodes, component).items()
        for own in [mask[:nodes] & present[:nodes]]
    }
    sizes = np.bincount(component[edges.source])
    budgets = sizes + np.minimum(sizes * _CROSSINGS, _MOST_EDGES)
    counted = [(anomaly, starts[anomaly]) for anomaly in ANOMALIES if anomaly.counts_at(isolation)]
    search, found = WitnessSearch(edges, nodes), {}
    for lowest in starts[G2_ITEM]:
        for anomaly, places in counted:
            if lowest in places and (links := search.shortest(anomaly, places[lowest].data, budgets[lowest])):
                turn = links.index(min(links))
                found[lowest] = links[turn:] + links[:turn]
                break
    return found


def _by_component(nodes: Ints, component: Ints) -> dict[int, Ints]:
    """`component` has a row for each of the nodes."""
    order = sort_order(component)
    nodes, cuts = nodes[order], where(changes(component[order]))
    bounds = pairwise([*cuts.tolist(), len(nodes)])
    return {
        lowest: nodes[a:b] for lowest, (a, b) in zip(component[order[cuts]].tolist(), bounds, strict=True)
    }


def _starts(edges: Edges, nodes: int, component: Ints) -> dict[Anomaly, Mask]:
    """The nodes from which to look for each class. Only for G1b and G-single may there be none."""
    size = len(component)
    writes = edges[(edges.kind == Kind.WW) | (edges.kind == Kind.PASS)]
    flows = edges[edges.kind != Kind.RW]
    flow_labels = strong_components(flows.source, flows.target, size)
    circular = on_cycles(flow_labels, nodes)
    overwritten = marked(size, flow_labels[edges.source[edges.kind == Kind.OVERWRITTEN]])[flow_labels]
    others = edges[~marked(size, component[circular])[component[edges.source]]]
    apart = _on_cycles_with_rw_apart(others, nodes, flow_labels)
    return {
        G0: on_cycles(strong_components(writes.source, writes.target, size), nodes),
        G1B: circular & overwritten,
        G1C: circular,
        G_SINGLE: apart,
        G_NONADJACENT: apart,
        G2_ITEM: np.ones(size, np.bool_),
    }


def _on_cycles_with_rw_apart(edges: Edges, nodes: int, flow_labels: Ints) -> Mask:
    """The nodes that such a cycle enters by an edge other than rw.

    Each node gets a twin for "just after an rw edge", from which no rw edge leads.
    """
    source, target, kind = _without_loops(edges, nodes, flow_labels)
    size = 2 * len(flow_labels)
    rw, passing = kind == Kind.RW, kind == Kind.PASS
    labels = strong_components(
        np.concatenate([source, source[~rw] + size]),
        np.concatenate([target + size * rw, (target + size * passing)[~rw]]),
        2 * size,
    )
    return np.bincount(labels)[labels[:nodes]] > 1


def _without_loops(edges: Edges, nodes: int, flow_labels: Ints) -> tuple[Ints, Ints, Ints]:
    """Cut each path through hubs back to the same node, which would seem to part two rw edges.

    These edges have no cycle without rw, so a hub lies on such paths of one real node at most, its owner. The
    owner gets a copy of its hubs, which doesn't lead back to it.
    """
    size = len(flow_labels)
    owner = greatest(size, flow_labels[:nodes], np.arange(nodes))[flow_labels]
    source, target, kind = edges.source, edges.target, edges.kind
    own = (owner[source] == owner[target]) & (owner[source] != NONE)
    copied = (source >= nodes) & (owner[source] != NONE) & ~(own & (target < nodes))
    return (
        np.concatenate([source, source[copied] + size]),
        np.concatenate([target + size * (own & (source < nodes)), (target + size * own)[copied]]),
        np.concatenate([kind, kind[copied]]),
    )
