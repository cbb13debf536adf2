"""Rules for checkpointed threads, where a branch is a turn (one call of the graph) or a node's task in it."""

import json
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from auditor.checkpoints.facts import CheckpointFacts
from auditor.columns.arrays import NEVER, Rows
from auditor.columns.neighbours import next_alike, previous_alike
from auditor.core.vocabulary import POSSIBLE, PROVEN, Op
from auditor.rules.rule import Hits, Rule


def _trace(events: str) -> str:
    return "; ".join(f"{event} auditor_semantics=checkpoints" for event in events.split("; "))


LOST_TURN = Rule(
    name="lost-turn",
    severity="error",
    summary="Two calls continued one checkpoint at once, and the thread kept only one of them.",
    why="A checkpointer doesn't lock a thread. Both calls succeed, but the next one starts from the newest "
    "checkpoint, which holds nothing of the other's input or output.",
    remedy="serialize",
    fix="Run one call at a time on each thread, with a lock or a queue. Send the lost turn's input again.",
    example=_trace(
        "A read head version=1 auditor_detail=input; A write head version=2; "
        "B read head version=1 auditor_detail=input; B write head version=3; "
        "A write head version=4; A commit; B write head version=5; B commit"
    ),
    legal=_trace(
        "A read head version=1 auditor_detail=input; A write head version=2; A commit; "
        "B read head version=2 auditor_detail=input; B write head version=3; B commit"
    ),
    needs=((Op.READ,),),
)
DOUBLE_RESUME = Rule(
    name="double-resume",
    severity="error",
    summary="Two calls ran the same step of a thread.",
    why="Each ran the nodes that were waiting, so their side effects happened twice. "
    "The thread remembers only one of the answers.",
    remedy="serialize",
    fix="Let only one caller resume an interrupt, and make the effects after it idempotent.",
    example=_trace(
        "A read head version=1 auditor_detail=resume; A write head version=2; "
        "B read head version=1 auditor_detail=resume; B write head version=3; "
        "A write head version=4; A commit; B write head version=5; B commit"
    ),
    legal=_trace(
        "A read head version=1 auditor_detail=resume; A write head version=2; A commit; "
        "B read head version=1 auditor_detail=fork; B write head version=3; B commit"
    ),
    needs=((Op.READ,),),
)
LOST_UPDATE = Rule(
    name="lost-update",
    severity="error",
    summary="Two nodes wrote one channel in the same step, and only one write was kept.",
    why="The value that was kept was made without the other node's change.",
    remedy="write-only-changes",
    fix="Have nodes return only what they change, to a reducer that merges it.",
    example=_trace(
        "T read n version=1 value=100 auditor_detail=before,read-modify-write; A write n value=110; "
        "B write n value=105; T merge A; T merge B; "
        "T write n version=2 value=105 auditor_detail=after; T commit"
    ),
    legal=_trace(
        "T read n version=1 value=100 auditor_detail=before; A write n value=10; "
        "B write n value=5; T merge A; T merge B; "
        "T write n version=2 value=115 auditor_detail=after; T commit"
    ),
    needs=((Op.READ,), (Op.WRITE,)),
)
ABANDONED_WRITE = Rule(
    name="abandoned-write",
    severity="warning",
    summary="A node finished, but its step didn't, so its write never reached the thread's state.",
    why="Whatever else the node did has happened, and the state doesn't show it.",
    remedy="resume-or-compensate",
    fix="Resume the thread with invoke(None, config) before giving it new input, or undo what the node did.",
    example=_trace("bad diverge; good write log; good rollback"),
    legal=_trace("good write log; resumed merge good; resumed commit"),
    needs=((Op.WRITE,),),
)

_DECLARE_FORKS = (
    ' The later call may have meant to go back. To settle it, set forks = "races" under [langgraph] if the '
    'application never passes a checkpoint_id, or forks = "time-travel" if it does.'
)
_AUDIT_THE_DATABASE = " To settle it, audit the database itself: this older trace lacks what that takes."


@LOST_TURN.detector
def lost_turns(facts: CheckpointFacts) -> Iterator[Hits]:
    story = (
        "Turns {loser.branch} and {winner.branch} both continued the thread from checkpoint {loser.version}. "
        "The thread went on from {winner.branch}, so its state lacks what {loser.branch} added."
    )
    return _race_hits(facts, story, same_step=False)


@DOUBLE_RESUME.detector
def double_resumes(facts: CheckpointFacts) -> Iterator[Hits]:
    story = (
        "Turns {loser.branch} and {winner.branch} both ran the step after checkpoint {loser.version}. "
        "Its side effects happened twice, and the thread keeps only the result of {winner.branch}."
    )
    return _race_hits(facts, story, same_step=True)


def _race_hits(facts: CheckpointFacts, story: str, same_step: bool) -> Iterator[Hits]:
    by_ending = defaultdict(list)
    for race in facts.races:
        if race.same_step == same_step:
            ending = _DECLARE_FORKS if race.certainty == POSSIBLE else ""
            by_ending[ending or _for_older_traces(facts, race.loser, race.winner)].append(race)
    writes = facts.log.rows(Op.WRITE)
    for ending, races in by_ending.items():
        loser, winner, _, certainty = np.array(races, np.int32).T
        yield Hits(
            story + ending,
            evidence={
                "loser": (loser, "takes it for the head"),
                "winner": (winner, "takes it for the head"),
                "last": (
                    _last_checkpoint(facts, loser),
                    "is its last checkpoint, which the thread leaves behind",
                ),
                "kept": (
                    next_alike(winner, writes, facts.branch, facts.log.key),
                    "is the checkpoint that the thread goes on from",
                ),
            },
            subject="loser",
            has_key=False,
            certainty=certainty,
            culprit="winner",
        )


def _last_checkpoint(facts: CheckpointFacts, reads: Rows) -> Rows:
    """Of each read's turn."""
    last = previous_alike(facts.branches.last[facts.branch[reads]], facts.log.rows(Op.WRITE), facts.branch)
    return np.where(last > reads, last, NEVER)


def _for_older_traces(facts: CheckpointFacts, *reads: int) -> str:
    doubted = any(facts.log.events["certainty"][read] == "possible" for read in reads)
    return _AUDIT_THE_DATABASE if doubted else ""


@LOST_UPDATE.detector
def overwritten_channels(facts: CheckpointFacts) -> Iterator[Hits]:
    by_story = defaultdict(list)
    for conflict in facts.conflicts:
        story = (
            "Nodes {lost.branch} and {write.branch} both wrote channel {write.key} "
            "in the step after checkpoint {read.version}. "
        )
        if conflict.reverted:
            story += "The second wrote back what it was given, and so reverted the first's change."
        else:
            story += "Only the second's value was kept: if it was made from the old one, an update is lost."
        if conflict.certainty == POSSIBLE:
            name = json.dumps(conflict.channel, ensure_ascii=False).replace("{", "{{").replace("}", "}}")
            story += (
                f' To settle it, set {name} = "read-modify-write" under [langgraph.reducers] if nodes make '
                'the new value from the old, or "any-writer" if either write will do.'
            )
        rows = conflict.read, conflict.lost, conflict.kept, conflict.result, conflict.certainty
        by_story[story + _for_older_traces(facts, conflict.read)].append(rows)
    for story, conflicts in by_story.items():
        read, lost, write, result, certainty = np.array(conflicts, np.int32).T
        yield Hits(
            story,
            evidence={
                "read": (read, "is what both nodes were given"),
                "lost": (lost, "is not in the next checkpoint"),
                "write": (write, "prevails"),
                "result": (result, "is what the next checkpoint holds"),
            },
            subject="write",
            certainty=certainty,
            culprit="lost",
        )


@ABANDONED_WRITE.detector
def abandoned_writes(facts: CheckpointFacts) -> Iterator[Hits]:
    branches = facts.branches
    # A quarantined task only waits for an interrupt to be answered.
    unfinished = (branches.merged_at == NEVER) & ~branches.chosen & ~branches.quarantined
    writes = branches.by(unfinished, facts.log.rows(Op.WRITE))
    failure = previous_alike(writes, facts.log.rows(Op.DIVERGE), branches.family[facts.branch])
    dropped = branches.rolled_back_at[facts.branch[writes]]
    opening = "Node {write.branch} finished and wrote channel {write.key}, but "
    for chosen, ending, certainty in (
        (dropped != NEVER, "new input came before its step had ended, and dropped the write.", PROVEN),
        (
            (dropped == NEVER) & (failure != NEVER),
            "node {failure.branch} failed, so the write is still pending.",
            PROVEN,
        ),
        (
            (dropped == NEVER) & (failure == NEVER),
            "no checkpoint follows: the step is still running, was stopped, or raised InvalidUpdateError.",
            POSSIBLE,
        ),
    ):
        yield Hits(
            opening + ending,
            evidence={
                "failure": (failure[chosen], "raises an error in the same step"),
                "write": (writes[chosen], "reaches no checkpoint"),
                "dropped": (dropped[chosen], "is the next checkpoint, made from new input"),
            },
            subject="write",
            certainty=certainty,
            culprit="failure",
        )
