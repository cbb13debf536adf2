"""Calls to events: each in its working tree, in the order in which the calls ended."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

import msgspec
import polars as pl

from auditor.events.spill_buffer import SpillBuffer
from auditor.events.table import typed
from auditor.events.values import to_cell
from auditor.sources.transcripts import CODEX
from auditor.sources.transcripts.calls import TOP, Action, Agent, Call, Layout, encode
from auditor.sources.transcripts.details import PROMPT, REPLY, Detail, Verb
from auditor.sources.transcripts.trees import Trees

_STASH_VERBS = frozenset((Verb.STASH, Verb.STASH_POP, Verb.STASH_APPLY, Verb.STASH_DROP))
_BEGINS, _ACTS, _ENDS = range(3)
_SHORT_ID = 8
_PILE_BYTES, _TABLE_BYTES, _ROW_BYTES = 1 << 20, 16 << 20, 300
_NANOSECONDS = 1_000_000
_OMITTED, _UNFINISHED = encode(Detail(omitted=True)), encode(Detail(unsure=True))


class Details:
    """Contents wait in piles, on disk past the budget, until it is known which are needed."""

    def __init__(self, budget: int) -> None:
        self._piles = SpillBuffer(budget)
        self._firsts = [0]
        """By pile, the place of its first. The last pile is pending."""
        self._pending: list[bytes] = []
        self._pending_bytes = 0
        self.sizes = array("q")

    def add(self, text: bytes) -> int:
        """Its place."""
        self._pending.append(text)
        self.sizes.append(len(text))
        self._pending_bytes += len(text)
        if self._pending_bytes > _PILE_BYTES:
            self._flush()
        return len(self.sizes) - 1

    def gather(self, places: pl.Series) -> pl.Series:
        self._flush()
        wanted, found = places.drop_nulls().unique().sort(), [pl.Series("detail", [], pl.String)]
        for pile, own in groupby(wanted, lambda place: bisect_right(self._firsts, place) - 1):
            texts = next(self._piles.get(pile))["detail"].gather(
                [place - self._firsts[pile] for place in own]
            )
            # Adding to text copies it. A mere view would keep its whole pile in memory.
            found.append(texts + "" if self._piles.spilled else texts)
        return pl.concat(found).rechunk().gather(places.rank("dense") - 1)

    def _flush(self) -> None:
        texts = pl.Series("detail", self._pending, pl.Binary).cast(pl.String)
        self._piles.put(len(self._firsts) - 1, texts.to_frame())
        self._firsts.append(len(self.sizes))
        self._pending, self._pending_bytes = [], 0


class _Row(msgspec.Struct, gc=False):
    ts_end: int
    phase: int
    ts: int
    run: str
    branch: str
    agent: str
    op: str
    key: str | None
    value: str | None
    detail: int | None
    file: str
    line: int
    version_name: str | None = None
    parent: str | None = None


_SCHEMA = {
    name: pl.Int64 if kind in (int, int | None) else pl.String for name, kind in _Row.__annotations__.items()
}


def tables_of(
    agents: dict[str, Agent], calls: list[Call], layout: Layout, details: Details, skipped: Counter[str]
) -> Iterator[pl.DataFrame]:
    calls.sort(key=attrgetter("end", "line"))
    trees = Trees(layout, {action.key for made in calls for action in made.actions})
    by_tree: defaultdict[str, list[tuple[Call, Action]]] = defaultdict(list)
    for made in calls:
        for action in made.actions:
            if (top := trees.top_of(action.folder)) is None:
                skipped["calls outside any working tree"] += 1
                continue
            _make_relative(action, top, trees)
            by_tree[top].append((made, action))
            if action.key in _STASH_VERBS and action.detail and (main := trees.main_of(top)) != top:
                shared = msgspec.structs.replace(action.detail, worktree=top)
                by_tree[main].append((made, Action("call", action.key, main, shared)))
    names = _names(agents)
    rows: list[_Row] = []
    told = size = 0
    for top in sorted(by_tree):
        for row in _rows(top, by_tree.pop(top), agents, names, details):
            rows.append(row)
            size += _ROW_BYTES + (0 if row.detail is None else details.sizes[row.detail])
            if size > _TABLE_BYTES:
                yield _table(rows, told, details)
                rows, told, size = [], told + len(rows), 0
    yield _table(rows, told, details)


def _table(rows: list[_Row], before: int, details: Details) -> pl.DataFrame:
    table = pl.DataFrame({name: list(map(attrgetter(name), rows)) for name in _SCHEMA}, _SCHEMA)
    events = table.drop("phase").with_columns(
        pl.col("ts", "ts_end") * _NANOSECONDS,
        details.gather(table["detail"]),
        seq=pl.int_range(1, pl.len() + 1) + before,
        semantics=pl.lit("working-tree"),
        external=pl.when(op="spawn").then(True),  # What an agent does to a tree is final at once.
    )
    return typed(events, coded=False)


def _make_relative(action: Action, top: str, trees: Trees) -> None:
    if action.op != "call":
        key = trees.within(top, action.key) if action.key.startswith(TOP) else action.key[len(top) + 1 :]
        action.key = key or "."
    elif detail := action.detail:
        detail.paths = detail.paths and trees.all_within(top, detail.paths)
        detail.listed = detail.listed and trees.all_within(top, detail.listed)


def _rows(
    top: str,
    actions: list[tuple[Call, Action]],
    agents: dict[str, Agent],
    names: dict[str, str],
    details: Details,
) -> list[_Row]:
    starts: defaultdict[str, list[int]] = defaultdict(list)
    for made, _ in actions:
        starts[made.agent].append(made.start)
    # Contents are most of a transcript, and matter only for a file that was changed in company.
    changed = {action.key for _, action in actions if action.op == "write"} if len(starts) > 1 else set()
    rows = []
    for made, action in actions:
        op, key, detail = action.op, action.key, action.stored
        if op == "call":
            detail = details.add(encode(action.detail)) if action.detail else None
        elif action.has_content and key not in changed:
            detail = details.add(_OMITTED) if op == "write" else None
        who = names[made.agent], agents[made.agent].tool
        rows.append(
            _Row(made.end, _ACTS, made.start, top, *who, op, key, made.command, detail, made.file, made.line)
        )
    for agent, times in starts.items():
        rows += _life(top, agents[agent], sorted(times), names, details)
    return sorted(rows, key=attrgetter("ts_end", "phase"))


def _life(
    top: str, agent: Agent, calls: list[int], names: dict[str, str], details: Details
) -> Iterator[_Row]:
    """An agent's spawn, and the turns in which it made these calls."""
    who, is_spawned = (top, names[agent.id], agent.tool), False
    for turn in agent.turns:
        place = bisect_left(calls, turn.start)
        if place == len(calls) or calls[place] > turn.end:
            continue
        start, where = turn.start, (turn.file, turn.first_line)
        if not is_spawned:
            title = to_cell(agent.title or turn.prompt or None)
            origin = names.get(agent.fork_of or "")
            fork = (
                details.add(encode(Detail(fork_of=origin, forked_at=agent.forked_at * _NANOSECONDS)))
                if origin
                else None
            )
            parent = names.get(agent.parent or "") if agent.parent != agent.id else None
            first, is_spawned = min(start, calls[0]), True
            yield _Row(first, _BEGINS, first, *who, "spawn", None, title, fork, *where, agent.session, parent)
        yield _Row(start, _BEGINS, start, *who, "receive", PROMPT, to_cell(turn.prompt or None), None, *where)
        unfinished = None if turn.is_over else details.add(_UNFINISHED)
        yield _Row(
            turn.end, _ENDS, turn.end, *who, "send", REPLY, None, unfinished, turn.file, turn.last_line
        )


def _names(agents: dict[str, Agent]) -> dict[str, str]:
    """Short where that is unambiguous. Codex's ids start with the time, so theirs are their ends."""
    names = {}
    for agent in agents.values():
        tool = agent.tool.split()[0].lower()
        parts = [
            part[-_SHORT_ID:] if agent.tool == CODEX else part[:_SHORT_ID] for part in agent.id.split("/")
        ]
        names[agent.id] = f"{tool}-{'/'.join(parts)}", f"{tool}-{agent.id}"
    uses = Counter(short for short, _ in names.values())
    return {agent: short if uses[short] == 1 else full for agent, (short, full) in names.items()}
