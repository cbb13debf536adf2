"""Reads many transcripts as one account, in which each call is there once however often it was copied."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec
import polars as pl

from auditor.config import Config
from auditor.config.memory import usable_memory
from auditor.core.errors import Problem
from auditor.core.report import Gap
from auditor.core.wording import listing
from auditor.events.batch import Batch
from auditor.sources.limits import most_threads
from auditor.sources.processes import Processes
from auditor.sources.shortage import more_than_the_limit, raise_the_limit
from auditor.sources.source import Input
from auditor.sources.transcripts import CLAUDE_CODE, CODEX, tool_of
from auditor.sources.transcripts.calls import Agent, Call, Layout, Transcript, Turn
from auditor.sources.transcripts.claude import read_claude
from auditor.sources.transcripts.codex import read_codex
from auditor.sources.transcripts.tables import Details, tables_of

_READERS = {CLAUDE_CODE: read_claude, CODEX: read_codex}
_TASK_BYTES = 8 << 20
_TASKS_FOR_A_PROCESS = 4
"""With fewer, starting it takes longer than it saves."""
_EVENT_BYTES = 1200
"""What is kept of an action or a turn until all are read. Its content can wait on disk."""


def read_transcripts(files: list[Input], config: Config) -> Iterator[Batch]:
    room = usable_memory(config)
    account, transcripts = _Account(room // 6), _transcripts(files, config)
    for transcript in transcripts:
        account.add(transcript)
        if 2 * _EVENT_BYTES * account.events > room:
            # The rest is only measured, to tell what would do.
            fix = raise_the_limit(2 * _EVENT_BYTES * (account.events + sum(map(_events, transcripts))))
            cause = f"the transcripts up to this one need {more_than_the_limit(config)}, so none was audited"
            yield Batch(problems=[Problem(transcript.file, None, cause, f"{fix}, or audit fewer projects")])
            return
    yield from map(Batch, account.tables())
    yield Batch(problems=account.problems, gaps=list(account.gaps()), skipped=dict(account.skipped))


def _events(transcript: Transcript) -> int:
    turns = sum(len(agent.turns) for agent in transcript.agents.values())
    return turns + sum(len(made.actions) for made in transcript.calls)


def _transcripts(files: list[Input], config: Config) -> Iterator[Transcript]:
    paths = [file.path for file in files]
    if None in paths:
        yield from map(_read, files)
        return
    tasks: defaultdict[int, list[Input]] = defaultdict(list)
    offset = 0
    for file, path in zip(files, filter(None, paths), strict=True):
        tasks[offset // _TASK_BYTES].append(file)
        offset += path.stat().st_size
    decode = msgspec.msgpack.Decoder(list[Transcript]).decode
    with Processes(most_threads(config)) as processes:
        for packed in processes.map(_read_packed, tasks.values(), each=_TASKS_FOR_A_PROCESS):
            yield from decode(packed)


def _read_packed(files: list[Input]) -> bytes:
    return msgspec.msgpack.encode([_read(file) for file in files])


def _read(file: Input) -> Transcript:
    transcript = Transcript(file.name, tool_of(file) or CLAUDE_CODE)
    file.forget_head()
    if transcript.tool in _READERS:
        _READERS[transcript.tool](file, transcript)
    for made in transcript.calls:
        made.file = file.name
        for action in made.actions:
            action.pack()
    for agent in transcript.agents.values():
        for turn in agent.turns:
            turn.file = file.name
    return transcript


class _Account:
    def __init__(self, content_bytes: int) -> None:
        self.events = 0
        self.problems: list[Problem] = []
        self.skipped = Counter[str]()
        self._agents: dict[str, Agent] = {}
        self._turns: defaultdict[str, dict[int, Turn]] = defaultdict(dict)
        self._calls: dict[str, Call] = {}
        self._titles: dict[str, str] = {}
        self._owners: dict[str, str] = {}
        self._layout = Layout()
        self._details = Details(content_bytes)
        self._damaged: list[str] = []
        self._unread: defaultdict[str, list[str]] = defaultdict(list)
        self._unplaced = Counter[str]()

    def add(self, transcript: Transcript) -> None:
        self.events += _events(transcript)
        self.problems += filter(None, [transcript.problem])
        if transcript.tool not in _READERS:
            self._unread[transcript.tool].append(transcript.file)
        self._layout.add(transcript.layout)
        self._titles |= transcript.titles
        self.skipped.update(transcript.skipped)
        self._damaged += [f"{transcript.file}:{line}" for line in transcript.damaged]
        # Entire cuts a long transcript into full.jsonl, full.jsonl.001 and so on.
        if transcript.file in transcript.agents and (first_part := self._owners.get(transcript.file[:-4])):
            transcript.rename(first_part)
        owner = self._owners[transcript.file] = next(iter(transcript.agents), "")
        self._unplaced[owner] = max(transcript.unplaced, self._unplaced[owner])
        for agent in transcript.agents.values():
            self._agents.setdefault(agent.id, agent)
            turns = self._turns[agent.id]
            for turn in agent.turns:
                known = turns.setdefault(turn.start, turn)
                if (turn.end, turn.is_over) > (known.end, known.is_over):
                    turns[turn.start] = turn
        for made in transcript.calls:
            if (first := self._calls.setdefault(made.id, made)) is not made:
                self._keep_one(first, made)
            for action in made.actions if self._calls[made.id] is made else ():
                if action.packed:
                    action.stored, action.packed = self._details.add(action.packed), None

    def _keep_one(self, *copies: Call) -> None:
        """The earliest of those that say most. An agent that has another's call is its fork."""
        kept, dropped = sorted(copies, key=lambda copy: (copy.rank, copy.start))
        self._calls[kept.id] = kept
        self.skipped["copies of calls"] += 1
        self.events -= len(dropped.actions)
        fork = self._agents[dropped.agent]
        if fork.id != kept.agent and fork.fork_of in (None, kept.agent):
            fork.fork_of, fork.forked_at = kept.agent, max(fork.forked_at, kept.end)

    def tables(self) -> Iterator[pl.DataFrame]:
        agents = self._agents.values()
        leads = {each.team: each.id for each in agents if each.team and not (each.is_teammate or each.parent)}
        for agent in agents:
            agent.turns = _joined(self._turns[agent.id])
            agent.title = self._titles.get(agent.id)
            if agent.team and agent.is_teammate and not agent.parent:
                agent.parent = leads.get(agent.team)
        calls, self._calls = list(self._calls.values()), {}
        return tables_of(self._agents, calls, self._layout, self._details, self.skipped)

    def gaps(self) -> Iterator[Gap]:
        if self._damaged:
            missing = f"lines of transcripts can't be read as records: {listing(self._damaged, 5)}"
            yield Gap(missing, "Restore the files, or delete those lines", inconclusive=True)
        for tool, files in self._unread.items():
            missing = f"transcripts of {tool} are not understood: {listing(files, 3)}"
            yield Gap(missing, "Leave them out to audit the other agents alone", inconclusive=True)
        if unplaced := self._unplaced.total():
            missing = "commands may have changed a tree, but their words or their folder are not literal"
            yield Gap(
                missing, "If work is missing, search the transcripts for git's commands", count=unplaced
            )


def _joined(turns: dict[int, Turn]) -> list[Turn]:
    """A subagent's turn is also in its parent's file, with other times."""
    joined: list[Turn] = []
    for _, turn in sorted(turns.items()):
        if not joined or turn.start >= joined[-1].end:
            joined.append(turn)
        else:
            joined[-1].end = max(joined[-1].end, turn.end)
            joined[-1].is_over |= turn.is_over
    return joined
