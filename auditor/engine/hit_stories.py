"""Tells a rule's hits: one story for each branch and key."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat
from operator import attrgetter

import numpy as np

from auditor.columns.arrays import NEVER, NONE, Ints, changes, filled, pick, sort_order, where
from auditor.columns.frames import codes
from auditor.config.memory import RoomForFindings
from auditor.core.vocabulary import POSSIBLE
from auditor.engine.drafts import Draft
from auditor.engine.evidence import add_notes, as_seen_from, evidence, worded
from auditor.facts.protocol import Facts
from auditor.rules.rule import Hits, Rule


def tell_hits(facts: Facts, rule: Rule, batches: Sequence[Hits], room: RoomForFindings) -> Iterator[Draft]:
    batches = [hits for hits in batches if len(facts.log.own(_rows(hits, hits.subject)))]
    if not batches:
        return
    subject, branch, key, apart, certainty, seed = map(
        np.concatenate, zip(*(_columns(facts, hits) for hits in batches), strict=True)
    )
    order = sort_order(facts.log.run[subject], branch, key, apart, certainty, subject)
    if facts.log.excerpt is not None:
        order = order[facts.log.excerpt.owned.take(subject.take(order))]
    leads = where(changes(facts.log.run[subject][order], branch[order], key[order], apart[order]))
    # A finding is told by its surest hit, but taints from its earliest.
    seed[order[leads]] = np.minimum.reduceat(seed[order], leads)
    chosen = np.sort(order[leads])
    start = 0
    for hits in batches:
        end = start + len(_rows(hits, hits.subject))
        own = chosen[(chosen >= start) & (chosen < end)]
        if len(own):
            room.take(len(own), len(own) * len(hits.evidence))
            yield from _tell(facts, rule, hits, own - start, certainty[own], seed[own])
        start = end


def _rows(hits: Hits, role: str) -> Ints:
    return hits.evidence[role][0]


def _columns(facts: Facts, hits: Hits) -> tuple[Ints, ...]:
    subject = _rows(hits, hits.subject)
    nothing = filled(len(subject), NONE)
    doubts = [filled(len(subject), 0) + hits.certainty]
    doubts += [facts.log.order_certainty(_rows(hits, one), _rows(hits, other)) for one, other in hits.ordered]
    if facts.log.events["certainty"].null_count() < facts.log.size:
        stated = codes(facts.log.events["certainty"])
        doubts += [pick(stated, rows) for rows, _ in hits.evidence.values()]
    return (
        subject,
        facts.branch[subject] if hits.has_branch else nothing,
        facts.log.key[subject] if hits.has_key else nothing,
        _rows(hits, hits.apart) if hits.apart else nothing,
        np.maximum.reduce(doubts),
        _rows(hits, hits.taints) if hits.taints else filled(len(subject), NEVER),
    )


def _tell(
    facts: Facts, rule: Rule, hits: Hits, chosen: Ints, certainty: Ints, seeds: Ints
) -> Iterator[Draft]:
    """A column at a time, since a racing key has a finding for every few events."""
    roles, table = list(hits.evidence), np.stack([rows[chosen] for rows, _ in hits.evidence.values()], axis=1)
    in_order = table.argsort(axis=1, kind="stable")
    ordered = np.take_along_axis(table, in_order, axis=1)
    events = evidence(facts, ordered[ordered != NEVER])
    ends = (ordered != NEVER).sum(axis=1).cumsum()
    starts, place = np.append(0, ends[:-1]), in_order.argsort(axis=1)
    by_row = np.fromiter([*events, None], object, len(events) + 1)
    cast = dict(zip(roles, by_row[np.where(table == NEVER, NONE, starts[:, None] + place)].T, strict=True))

    subjects, subject = cast[hits.subject], _rows(hits, hits.subject)[chosen]
    words = cast | {
        role: np.array(facts.branches.names(each[chosen]), object) for role, each in hits.branches.items()
    }
    for role, rows in zip(roles, table.T, strict=True):
        foreign = where((rows != NEVER) & (pick(facts.log.run, rows) != facts.log.run[subject]))
        words[role] = cast[role].copy()
        words[role][foreign] = list(
            map(as_seen_from, map(attrgetter("run"), subjects[foreign]), cast[role][foreign])
        )
    for role, rows in zip(roles, table.T, strict=True):
        add_notes(cast[role], hits.evidence[role][1], words, where(rows != NEVER))
    is_settled = (certainty == POSSIBLE) & (hits.settling is not None)
    messages = np.empty(len(chosen), object)
    for wanted, story in ((~is_settled, hits.story), (is_settled, f"{hits.story} {hits.settling}")):
        messages[wanted] = list(worded(story, words, where(wanted)))

    culprit = roles.index(hits.culprit or hits.subject)
    is_blamed = (table[:, culprit] != NEVER) & (hits.culprit is not None)
    return map(
        partial(Draft, anomaly=hits.anomaly, would_be_error=hits.would_be_error),
        repeat(rule),
        certainty.tolist(),
        subject.tolist(),
        map(attrgetter("branch"), subjects) if hits.has_branch else repeat(None),
        map(attrgetter("key"), subjects) if hits.has_key else repeat(None),
        messages,
        repeat(hits.remedy or rule.remedy),
        map(events.__getitem__, map(slice, starts.tolist(), ends.tolist())),
        facts.branch[np.where(is_blamed, table[:, culprit], subject)].tolist(),
        seeds.tolist(),
        np.ma.array(place[:, culprit], mask=~is_blamed).tolist(),
        is_settled.tolist(),
    )
