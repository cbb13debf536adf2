"""Groups the findings that tell one fault, under the one that is nearest to its root."""

from collections.abc import Iterable
from itertools import chain

from auditor.core.vocabulary import POSSIBLE
from auditor.engine.drafts import Draft

Parties = tuple[int, bool, list[int], list[int]]
"""A finding's culprit; whether it explains all that its branch does; its branches; and the other of each."""


def rank_of(draft: Draft) -> int:
    """The lowest leads its group."""
    return (draft.certainty == POSSIBLE) * 8 + (draft.rule.severity != "error") * 16 + draft.rule.depth


def parties_of(draft: Draft, victim: int) -> Parties:
    """`victim` is the branch of its subject."""
    ones, others = (
        map(list, zip(*draft.conflicts, strict=True)) if draft.conflicts else ([victim], [draft.culprit])
    )
    return draft.culprit, draft.rule.depth == 0, ones, others


def root_causes(count: int, ranked: Iterable[tuple[int, Parties]]) -> list[int]:
    """For each finding, the place of the one that leads its group. They come by rank, each with its place.

    Findings go together if they are between the same two branches, or have the same culprit. A broken lock
    also explains whatever else goes wrong with the branch that relied on it.
    """
    leaders = [0] * count
    by_pair, by_holder, by_culprit = dict[int, int](), dict[int, int](), dict[int, int]()
    for place, (culprit, explains, ones, others) in ranked:
        pairs = [a << 32 | b if a < b else b << 32 | a for a, b in zip(ones, others, strict=True)]
        for leader in chain(map(by_pair.get, pairs), map(by_holder.get, ones)):
            if leader is not None:
                break
        else:
            leader = by_culprit.get(culprit, place)
        leaders[place] = leader
        by_culprit.setdefault(culprit, leader)
        for pair in pairs:
            by_pair.setdefault(pair, leader)
        if explains:
            by_holder.setdefault(ones[0], leader)
    return leaders
