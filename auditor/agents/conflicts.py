"""The ww, wr and rw edges between steps, linear in number however hot a key is.

Only neighbours in a key's order are joined, since the other pairs follow by paths. Neighbouring writes with
one `commutes` label form a block and have no edges among them. Two chains of hubs stand for "the block's
writes up to this one" and "the block's writes from this one on".
"""

from dataclasses import dataclass

import numpy as np

from auditor.agents.facts import AgentFacts
from auditor.agents.steps import Steps
from auditor.columns.arrays import NEVER, NONE, Ints, Mask, changes, filled, marked, pick, where
from auditor.graph.edges import Edges, Kind


@dataclass(frozen=True)
class _Events:
    """In place of steps: each event is a node."""

    count: int

    def of(self, rows: Ints) -> Ints:
        return rows


def edges_of_excerpt(facts: AgentFacts, owned: Mask) -> tuple[Ints, Ints]:
    """Over all excerpts, these give a path wherever the whole has an edge. A block of commuting writes may
    lie in several, so here its writes are chained like any others.
    """
    events = _Events(facts.log.size)
    edges = Edges.concat(conflict_edges(facts, events, commuting=False))
    edges = edges[owned.take(np.where(edges.kind == Kind.RW, edges.before, edges.after))]
    if len(facts.log.own(facts.relied_scans)):
        edges = Edges.concat([edges, scan_edges(facts, events, events.count)])
    source, target = (np.where(end < events.count, end, events.count - 1 - end) for end in edges.columns[:2])
    return source, target


def conflict_edges(facts: AgentFacts, steps: Steps | _Events, commuting: bool = True) -> list[Edges]:
    labels = facts.log.label if commuting else filled(facts.log.size, NONE)
    versions, kept = facts.versions, facts.branches.kept
    is_kept = facts.in_graph.take(versions.writes)
    writes, key = versions.writes[is_kept], versions.keys[is_kept]
    if not len(writes):
        return []
    label, writer = labels.take(writes), steps.of(writes)
    opens = changes(key, label) | (label == NONE)
    closes = np.roll(opens, -1)
    inner = where(~opens)
    up_to, onward = writer.copy(), writer.copy()
    up_to[inner] = steps.count + np.arange(len(inner))
    onward[inner - 1] = steps.count + len(inner) + np.arange(len(inner))
    followed = where(closes[:-1] & (key[:-1] == key[1:]))

    reads = facts.relied_reads_and_rebinds.compress(facts.in_graph.take(facts.relied_reads_and_rebinds))
    source = facts.source.take(reads)
    reads = reads[(source == NEVER) | kept.take(pick(facts.branch, source, 0))]
    reader, read_key = steps.of(reads), facts.log.key.take(reads)
    later = np.r_[0, is_kept.cumsum()].astype(np.int32).take(facts.slot.take(reads))
    earlier = later - 1
    # A read passes over a block that it commutes with.
    labelled = where(labels.take(reads) != NONE)
    if len(labelled):
        block = opens.cumsum() - 1
        for side, beyond in ((earlier, where(opens) - 1), (later, where(closes) + 1)):
            passing = labelled[pick(label, side[labelled]) == labels[reads[labelled]]]
            side[passing] = beyond[block[side[passing]]]
    saw, missed = where(pick(key, earlier) == read_key), where(pick(key, later) == read_key)
    earlier, later = earlier[saw], later[missed]

    return [
        _between(up_to[followed], onward[followed + 1], Kind.WW, writes[followed], writes[followed + 1]),
        _between(up_to[earlier], reader[saw], Kind.WR, writes[earlier], reads[saw]),
        _between(reader[missed], onward[later], Kind.RW, reads[missed], writes[later]),
        Edges.of(writer[inner], up_to[inner], Kind.PASS, writes[inner], NEVER),
        Edges.of(up_to[inner - 1], up_to[inner], Kind.PASS, writes[inner - 1], NEVER),
        Edges.of(onward[inner - 1], writer[inner - 1], Kind.PASS, NEVER, writes[inner - 1]),
        Edges.of(onward[inner - 1], onward[inner], Kind.PASS, NEVER, writes[inner]),
    ]


def _between(source: Ints, target: Ints, kind: Kind, before: Ints, after: Ints) -> Edges:
    apart = where(source != target)
    return Edges.of(source.take(apart), target.take(apart), kind, before.take(apart), after.take(apart))


def scan_edges(facts: AgentFacts, steps: Steps | _Events, first_hub: int) -> Edges:
    """Chains of hubs stand for "the writes under the prefix up to this one", and "from this one on"."""
    log, scans, is_kept = facts.log, facts.scans, facts.in_graph
    counts = marked(log.size, facts.relied_scans) & is_kept
    members = scans.members.only(is_kept[scans.members.write], counts[scans.members.scan])
    has_list, everything = scans.has_list(members.scan), np.ones(len(members.write), np.bool_)
    parts = []
    # A list says which writes were seen. Of the rest it can have seen only deletes.
    for chain, kind in (
        (members, Kind.RW),
        (members.only(everything, ~has_list), Kind.WR),
        (members.only(log.absent[members.write], has_list), Kind.WR),
    ):
        if not len(chain.scan):
            continue
        write, hub, chained = (
            chain.write,
            first_hub + np.arange(len(chain.write)),
            where(~changes(chain.group)),
        )
        first_hub += len(hub)
        place = chain.place(scans.taken_at[chain.scan]) - (kind == Kind.WR)
        meets = pick(chain.group, place) == chain.scan_group
        scan, met = chain.scan[meets], hub[place[meets]]
        parts.append(Edges.of(hub[chained - 1], hub[chained], Kind.PASS, NEVER, NEVER))
        if kind == Kind.RW:
            parts += (
                Edges.of(steps.of(scan), met, kind, scan, NEVER),
                Edges.of(hub, steps.of(write), Kind.PASS, NEVER, write),
            )
        else:
            parts += (
                Edges.of(steps.of(write), hub, Kind.PASS, write, NEVER),
                Edges.of(met, steps.of(scan), kind, NEVER, scan),
            )
    (scan, seen), (blind, missed) = (
        [column[counts[pairs.scan] & is_kept[pairs.write]] for column in pairs]
        for pairs in (scans.sightings, scans.missed)
    )
    parts.append(_between(steps.of(seen), steps.of(scan), Kind.WR, seen, scan))
    parts.append(_between(steps.of(blind), steps.of(missed), Kind.RW, blind, missed))
    edges = Edges.concat(parts)
    # Adya's repeatable read lets a transaction miss an insert under its predicate.
    return edges[edges.kind != Kind.RW] if log.config.isolation == "repeatable-read" else edges
