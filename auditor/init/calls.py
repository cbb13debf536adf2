"""A sample of each tool's calls, with their content flattened into paths."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import xxhash

from auditor.config import Config
from auditor.config.otel import OtelConfig
from auditor.core.errors import Problem
from auditor.events.values import canonical, from_cell
from auditor.init import words
from auditor.sources.imported import ImportDiagnostics
from auditor.sources.otel.content import Lack, Scope, parts_of
from auditor.sources.otel.exports import CHUNKS_FOR_A_PROCESS, Chunk, chunks_of
from auditor.sources.otel.gaps import capture_hint
from auditor.sources.otel.lineage import Lineage
from auditor.sources.otel.paths import as_cell, as_name
from auditor.sources.otel.room import Room
from auditor.sources.otel.span_trees import Branch, SpanTreeBuilder, kind_of, tool_of
from auditor.sources.otel.spans import Span
from auditor.sources.processes import Processes
from auditor.sources.source import Input

_CALLS_OF_A_TOOL, _CALLS_OF_A_SHAPE, _MOST_SHAPES, _MOST_TOOLS = 1000, 20, 50, 500
_MOST_DEPTH, _MOST_FIELDS, _LONGEST_CELL = 3, 60, 1000
_PLACED_SPANS = 40_000
_MOST_ACTIONS = 12
_USUAL = 0.8
_STEP = re.compile(r"[^\s.|{}']{1,60}")


@dataclass(eq=False)
class Call:
    start: int
    end: int
    run: str
    trace: str
    service: str
    failed: bool
    values: dict[str, Any]
    """By path. One that is too long to keep is empty."""
    cells: dict[str, str]
    """By path. Equal values have equal cells."""
    agent: Branch | None = None
    rivals: frozenset[str] = frozenset()
    """The names of the branches that had run side by side in its trace."""

    @property
    def caller(self) -> object:
        return self.agent or self.trace

    def key(self, paths: Iterable[str]) -> tuple[str | None, ...]:
        return tuple(map(self.cells.get, paths))


@dataclass(eq=False)
class Tool:
    name: str
    calls: list[Call] = field(default_factory=list)
    """In order of their starts."""
    count: int = 0
    capture_hint: str = ""
    bare_as: str | None = None
    """The one argument, if some calls log it without its name."""
    refused: list[Call] = field(default_factory=list)
    """These are no longer among `calls`."""
    selector: dict[str, str] = field(default_factory=dict)
    """For one of several things that a tool does: the argument that picks it, with its value."""

    @cached_property
    def label(self) -> str:
        return " ".join([*self.selector.values(), self.name])

    @cached_property
    def verb(self) -> str | None:
        return words.verb_of(self.label)

    @cached_property
    def noun(self) -> tuple[str, ...]:
        return words.noun_of(self.label)

    @cached_property
    def arguments(self) -> list[str]:
        """The paths that most calls have. That includes objects, but not the arguments as a whole."""
        usual = self._usual("arguments", self.calls + self.refused)
        usual = [path for path in usual if path not in self.selector]
        return [path for path in usual if path != "arguments" or self.type_of(path) is not dict]

    @cached_property
    def results(self) -> list[str]:
        """Of the calls that found something."""
        fullest = max((len(call.cells) for call in self.calls), default=0)
        return self._usual("result", [call for call in self.calls if len(call.cells) == fullest], _USUAL / 2)

    @cached_property
    def names(self) -> list[str]:
        """The arguments that could be a part of a key."""
        return [path for path in self.arguments if all(map(_can_name, self.values_at(path)))]

    @cached_property
    def _cells(self) -> dict[str, set[str]]:
        cells = defaultdict(set)
        for call in self.calls + self.refused:
            for path, cell in call.cells.items():
                cells[path].add(cell)
        return cells

    def cells_at(self, path: str) -> set[str]:
        return self._cells.get(path, set())

    def values_at(self, path: str) -> list[Any]:
        return [call.values[path] for call in self.calls + self.refused if path in call.values]

    def type_of(self, path: str) -> type | None:
        """The commonest, with all numbers as floats."""
        if path not in self._types:
            types = Counter(
                float if type(it) is int else type(it) for it in self.values_at(path) if it is not None
            )
            self._types[path] = types.most_common(1)[0][0] if types else None
        return self._types[path]

    @cached_property
    def _types(self) -> dict[str, type | None]:
        return {}

    def likely_key(self) -> list[str]:
        """For a tool that no other tells the key of."""
        names = [path for path in self.names if not words.is_only(path, words.CALLERS)]
        ids = [path for path in names if words.KEYS.intersection(words.leaf(path)[-1:])]
        texts = [
            path
            for path in names
            if not words.says(path, words.VALUES)
            and all(type(it) is str and re.fullmatch(r"\S{1,80}", it) for it in self.values_at(path))
        ]
        spaces = [path for path in names if words.is_only(path, words.STORES | {"namespace", "table"})]
        key = [path for path in ids + texts if path not in spaces][:1]
        return spaces + key if key else []

    def template(self, paths: Iterable[str], separator: str = "/") -> str:
        return separator.join(
            f"{{{path}|arguments}}" if path == self.bare_as else f"{{{path}}}" for path in paths
        )

    def _usual(self, root: str, calls: list[Call], share: float = _USUAL) -> list[str]:
        calls = [call for call in calls if root in call.cells]
        counts = Counter(path for call in calls for path in call.cells if path.startswith(root))
        return [path for path, count in counts.items() if count >= share * len(calls)]


def _can_name(value: Any) -> bool:
    return not isinstance(as_name(value), Lack)


@dataclass
class Sample:
    tools: list[Tool]
    agents: set[str]
    spans: int


class Sampler:
    """The first calls of each tool, and any later ones whose results are of a new kind, such as a refusal."""

    def __init__(self) -> None:
        self._tools: dict[str, Tool] = {}
        self._calls: dict[tuple[str, str], tuple[Tool, Call]] = {}
        self._shapes: defaultdict[str, Counter[object]] = defaultdict(Counter)
        self._builder = SpanTreeBuilder(OtelConfig(), self._take)
        self._spans = 0

    def add(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self._spans += 1
            if self._spans <= _PLACED_SPANS:
                self._builder.add(span)
            # Later calls are still looked at, but not placed under their agents.
            elif kind_of(span) == "tool" and self._builder.needs_mapping(name := tool_of(span)):
                self._take(name, Scope(span))

    def read(self, exports: Iterable[Input], config: Config) -> list[Problem]:
        room, diagnostics = Room(config), ImportDiagnostics()
        chunks = chunks_of(exports, room.document)
        while self._spans < _PLACED_SPANS and (chunk := next(chunks, None)):
            self.add(chunk.spans(diagnostics))
        with Processes(room.workers) as processes:
            for spans, passed, problems in processes.map(
                _sift,
                ((chunk, self._well_known()) for chunk in chunks),
                each=CHUNKS_FOR_A_PROCESS,
                is_large=lambda task: task[0].size > room.text,
            ):
                self.add(spans)
                diagnostics.problems += problems
                for name, count in passed.items():
                    self._tools[name].count += count
        return diagnostics.problems

    def sample(self) -> Sample:
        agents = _place(self._calls, self._builder)
        for tool, call in sorted(self._calls.values(), key=lambda pair: pair[1].start):
            tool.calls.append(call)
        for tool in self._tools.values():
            _name_bare_arguments(tool)
        called = sorted((tool for tool in self._tools.values() if tool.calls), key=lambda tool: tool.name)
        return Sample([part for tool in called for part in _by_action(tool)], agents, self._spans)

    def _take(self, name: str, scope: Scope) -> None:
        if name not in self._tools:
            if len(self._tools) >= _MOST_TOOLS:
                return
            self._tools[name] = Tool(name, capture_hint=capture_hint(scope.span))
        tool, shape, seen = self._tools[name], _shape(scope), self._shapes[name]
        tool.count += 1
        if shape in seen or len(seen) < _MOST_SHAPES:
            seen[shape] += 1
        if tool.count <= _CALLS_OF_A_TOOL or 0 < seen[shape] <= _CALLS_OF_A_SHAPE:
            self._calls[scope.span.trace, scope.span.id] = tool, _call(scope)

    def _well_known(self) -> set[tuple[str, object]]:
        """The tools and shapes of which no more calls are taken."""
        return {
            (name, shape)
            for name, seen in self._shapes.items()
            for shape, count in seen.items()
            if count >= _CALLS_OF_A_SHAPE and self._tools[name].count >= _CALLS_OF_A_TOOL
        }


def _sift(task: tuple[Chunk, set[tuple[str, object]]]) -> tuple[list[Span], Counter[str], list[Problem]]:
    """The calls of a chunk that aren't well known, and how many of each tool's are."""
    chunk, well_known = task
    diagnostics, news, passed = ImportDiagnostics(), [], Counter[str]()
    for span in chunk.spans(diagnostics):
        if kind_of(span) == "tool":
            if (name := tool_of(span), _shape(Scope(span))) in well_known:
                passed[name] += 1
            else:
                news.append(span)
    return news, passed, diagnostics.problems


def _place(calls: dict[tuple[str, str], tuple[Tool, Call]], builder: SpanTreeBuilder) -> set[str]:
    """Gives calls their agents and runs, and drops those that need no mapping. Returns the agents' names."""
    agents: set[str] = set()
    for trace, tree in builder.trees.items():
        agents.update(branch.label for branch in tree.branches.values())
        if not any((trace, span) in calls for span in tree.unmapped):
            continue
        lineage = Lineage(tree, ImportDiagnostics())
        unexplained, rivals = lineage.unexplained_tools(), _side_by_side(lineage.branches.values())
        for span, name in tree.unmapped.items():
            if span not in unexplained or tree.unmapped.get(tree.parents[span]) == name:
                calls.pop((trace, span), None)
            elif (trace, span) in calls:
                call = calls[trace, span][1]
                call.agent, call.run, call.rivals = lineage.owner(span), tree.run or trace, rivals
    return agents


def _side_by_side(branches: Iterable[Branch]) -> frozenset[str]:
    latest: dict[Branch | None, Branch] = {}
    names = set()
    for branch in sorted(branches, key=lambda it: it.start):
        other = latest.setdefault(branch.parent, branch)
        if other is not branch and (branch.start < other.end or branch.step == other.step is not None):
            names |= {branch.label, other.label}
        latest[branch.parent] = max(branch, other, key=lambda it: it.end)
    return frozenset(names)


def _shape(scope: Scope) -> object:
    def kind(value: Any) -> object:
        if type(value) is str:
            return value[:4] if value[:4].isalpha() else str
        return value if value is None or type(value) is bool else type(value)

    arguments, result = scope.arguments(), scope.result()
    actions = sorted(words.ACTIONS & arguments.keys()) if type(arguments) is dict else ()
    fields = result.items() if type(result) is dict else [("result", result)]
    kinds = [(name, kind(it) if name in words.STATUSES or not it else 0) for name, it in fields]
    return scope.failed(), *(str(arguments[name])[:20] for name in actions), *kinds


def _call(scope: Scope) -> Call:
    span = scope.span
    service = str(span.resource.get("service.name", ""))
    call = Call(span.start, span.end, span.trace, span.trace, service, scope.failed(), {}, {})
    _flatten(call, "arguments", scope.arguments(), _MOST_DEPTH)
    _flatten(call, "result", scope.result(), _MOST_DEPTH)
    if span.error:
        call.values["error"] = call.cells["error"] = span.error[:_LONGEST_CELL]
    return call


def _flatten(call: Call, path: str, value: Any, depth: int) -> None:
    if isinstance(value, Lack):
        return
    parts = parts_of(value) if type(value) is str else value
    cell = canonical(as_cell(value))
    if type(value) is str and depth == _MOST_DEPTH and cell[:1] not in "{[":
        value = from_cell(cell)  # A number or a flag that stands alone is logged as text.
    is_long = len(cell) > _LONGEST_CELL
    call.cells[path] = xxhash.xxh3_64_hexdigest(cell.encode()) if is_long else cell
    call.values[path] = (value[:1] if type(value) is list else type(value)()) if is_long else value
    if type(parts) is dict and depth:
        for name, part in list(parts.items())[:_MOST_FIELDS]:
            if _STEP.fullmatch(name):
                _flatten(call, f"{path}.{name}", part, depth - 1)


def _by_action(tool: Tool) -> list[Tool]:
    """One tool may read or write as an argument says: `memory(action="get")`."""
    for path in tool.names:
        actions = sorted(tool.cells_at(path))
        verbs = set(map(words.verb_of, actions))
        is_words = len(actions) <= _MOST_ACTIONS and all(it.isidentifier() for it in actions)
        if words.is_only(path, words.ACTIONS) and is_words and len(verbs) > 1:
            calls = {action: [it for it in tool.calls if it.cells.get(path) == action] for action in actions}
            if sum(map(len, calls.values())) == len(tool.calls):
                return [
                    replace(tool, calls=its, count=len(its), selector={path: action})
                    for action, its in calls.items()
                ]
    return [tool]


def _name_bare_arguments(tool: Tool) -> None:
    """A tool with one argument may log it with its name or without, by how it was called."""
    named = {path for call in tool.calls for path in call.cells if path.count(".") == 1 and path[0] == "a"}
    bare = [call for call in tool.calls if type(call.values.get("arguments", {})) is not dict]
    if bare and len(named) == 1:
        tool.bare_as = path = named.pop()
        for call in bare:
            call.values[path], call.cells[path] = call.values["arguments"], call.cells["arguments"]
            call.values["arguments"] = {}
