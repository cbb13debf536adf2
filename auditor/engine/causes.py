"""Groups the findings that tell one fault, under the one that is nearest to its root."""

from itertools import chain

from auditor.core.vocabulary import POSSIBLE
from auditor.engine.drafts import Draft


def root_causes(drafts: list[Draft], victims: list[int]) -> list[int]:
    """For each draft, the place of the one that leads its group. `victims` are their subjects' branches.

    Findings go together if they are between the same two branches, or have the same culprit. A broken lock
    also explains whatever else goes wrong with the branch that relied on it.
    """
    ranks = [
        (draft.certainty == POSSIBLE) * 8 + (draft.rule.severity != "error") * 16 + draft.rule.depth
        for draft in drafts
    ]
    leaders = list(range(len(drafts)))
    by_pair, by_holder, by_culprit = dict[tuple[int, int], int](), dict[int, int](), dict[int, int]()
    for place in sorted(leaders, key=ranks.__getitem__):
        draft = drafts[place]
        pairs = [(min(pair), max(pair)) for pair in draft.conflicts or [(victims[place], draft.culprit)]]
        holders = [one for one, _ in draft.conflicts] or [victims[place]]
        known = chain(map(by_pair.get, pairs), map(by_holder.get, holders))
        leader = next((each for each in known if each is not None), by_culprit.get(draft.culprit, place))
        leaders[place] = leader
        by_culprit.setdefault(draft.culprit, leader)
        for pair in pairs:
            by_pair.setdefault(pair, leader)
        if draft.rule.depth == 0:
            by_holder.setdefault(holders[0], leader)
    return leaders
