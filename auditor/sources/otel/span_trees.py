"""Keeps of each span only what the audit needs. Children end first, so lineage waits until all are read."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import msgspec

from auditor.config.otel import OtelConfig, Tool, clauses
from auditor.config.patterns import pattern_regex
from auditor.core.errors import Problem
from auditor.sources.imported import Event
from auditor.sources.otel import conventions
from auditor.sources.otel.actions import AT_SPAN_END, Action, direct_events
from auditor.sources.otel.content import Lack, Scope, first_of, parsed
from auditor.sources.otel.gaps import DATABASE_SPANS, DROPPED, UNFINISHED, capture_hint, lacking
from auditor.sources.otel.notes import Note
from auditor.sources.otel.paths import as_name, condition, template
from auditor.sources.otel.spans import Span

Outcome = Literal["finished", "failed", "won", "discarded"]
Role = Literal["agent", "tagged", "entry"]
"""A `tagged` span has `auditor.branch`. An `entry` is a branch only for want of one above it."""

_SPAN_BYTES, _BRANCH_BYTES, _EVENT_BYTES = 250, 900, 1100
"""About what each takes at the peak, with its row of the table."""
_DIRECT_EVENTS = "auditor.op"
_LOST, _IGNORED = Note(loses_events=True), Note("calls that touch no shared state")


class Branch(msgspec.Struct, array_like=True, eq=False):
    """A span that is one attempt at a plan."""

    label: str
    span: str
    start: int
    end: int
    outcome: Outcome
    file: str
    line: int
    host: str | None
    role: Role = "agent"
    is_entry: bool = False
    """Its trace or its process begins with it."""
    step: int | None = None
    """For a LangGraph node."""
    parent: "Branch | None" = None
    name: str = ""
    """Its label made unique in its run."""


class Call(msgspec.Struct, array_like=True, gc=False):
    span: str
    tool: str
    """Empty for a span that is an event by its own attributes."""
    start: int
    end: int
    events: list[Event]


class Moved(msgspec.Struct, array_like=True, gc=False):
    """When a write took effect, and the read before it in its call. They go by their places."""

    call: int
    write: int
    read: int | None
    time: int


class SpanTree(msgspec.Struct, array_like=True):
    """One trace, or a piece of it. Spans go by their ids."""

    trace: str
    file: str = ""
    """That of its first span."""
    parents: dict[str, str] = {}
    branches: dict[str, Branch] = {}
    calls: list[Call] = []
    unmapped: dict[str, str] = {}
    """The tools of spans that no mapping covers."""
    others: list[str] = []
    """Spans that are neither branches nor calls."""
    notes: list[tuple[str, Note]] = []
    copies: int = 0
    """How many spans came again."""
    run: str | None = None
    run_named_at: int = 2**63 - 1
    size: int = 0
    """The memory that it needs, roughly, in bytes."""
    moved: list[Moved] = []
    locks: dict[str, tuple[str | None, str | None]] = {}
    """By id, the store and the key of each lock that it releases and another trace took."""

    def add(self, later: "SpanTree") -> None:
        """Of a span that both have, the first copy counts."""
        known = self.parents
        self.copies += later.copies + sum(span in known for span in later.parents)
        self.branches |= {span: it for span, it in later.branches.items() if span not in known}
        self.unmapped |= {span: it for span, it in later.unmapped.items() if span not in known}
        self.calls += [call for call in later.calls if call.span not in known]
        self.others += [span for span in later.others if span not in known]
        self.notes += [note for note in later.notes if note[0] not in known]
        known |= {span: it for span, it in later.parents.items() if span not in known}
        if later.run_named_at <= self.run_named_at:
            self.run, self.run_named_at = later.run, later.run_named_at
        self.moved += later.moved
        self.locks |= later.locks


def kind_of(span: Span) -> str | None:
    """`tool`, `agent`, `chain` or `model`, else what the span calls itself, if anything."""
    said = first_of(span.attributes, conventions.KIND)
    if said:
        return _kind_called(str(said))
    if first_of(span.attributes, conventions.TOOL_NAME):
        return "tool"
    return next((kind for start, kind in conventions.KIND_BY_NAME if span.name.startswith(start)), None)


@lru_cache(maxsize=256)
def _kind_called(said: str) -> str:
    return conventions.KINDS.get(said.strip('"').lower(), said)


def tool_of(span: Span) -> str:
    named = first_of(span.attributes, conventions.TOOL_NAME) or first_of(
        span.attributes, conventions.ENTITY_NAME
    )
    return str(named or span.name.removeprefix("execute_tool "))


class SpanTreeBuilder:
    def __init__(
        self,
        config: OtelConfig,
        on_unmapped: Callable[[str, Scope], None] = lambda tool, scope: None,
    ) -> None:
        self.trees: dict[str, SpanTree] = {}
        self.capture_hints: dict[str, str | None] = {}
        """For each tool with no mapping: how to record its content, if its first call has none."""
        self._on_unmapped = on_unmapped
        self._tools = {name: self._compile(name, tools) for name, tools in config.mappings().items()}
        self._memory = {name: self._compile(name, (tool,)) for name, tool in conventions.MEMORY.items()}
        patterns = {name: list[Action]() for name in conventions.FRAMEWORK_TOOLS} | self._tools
        self._patterns = [(re.compile(pattern_regex(name)), actions) for name, actions in patterns.items()]
        self._known: dict[str, list[Action] | None] = dict(self._tools)
        self._run = template(config.run) if config.run else None
        self._store = template(config.store) if config.store else None
        settings = {"branches": config.branches, "winner": config.winner, "discarded": config.discarded}
        self._conditions = {name: condition(wanted) for name, wanted in settings.items() if wanted}
        self._has_direct_events = False

    def add(self, span: Span) -> None:
        tree = self.trees.get(span.trace)
        if tree is None:
            tree = self.trees[span.trace] = SpanTree(span.trace, span.file, size=_BRANCH_BYTES)
        if span.id in tree.parents:
            tree.copies += 1
            return
        tree.parents[span.id] = span.parent
        tree.size += _SPAN_BYTES
        scope, attributes, kind = Scope(span), span.attributes, kind_of(span)
        if span.start <= tree.run_named_at:
            self._name_run(tree, scope)
        if span.dropped or span.unfinished:
            _note_incomplete(scope, kind)
        if "auditor.op" in attributes:
            self._add_direct(tree, scope)
        elif kind == "tool":
            tool = tool_of(span)
            self._add_call(tree, scope, tool, self._actions_of(tool))
        elif kind is not None and kind in self._memory:
            found_nothing = attributes.get(conventions.RECORD_COUNT) in (0, "0")
            self._add_call(
                tree, scope, kind, [] if found_nothing else self._tools.get(kind, self._memory[kind])
            )
        elif actions := self._tools.get(name := span.name.removeprefix("execute_tool ")):
            self._add_call(tree, scope, name, actions)
        elif branch := self._branch(scope, kind):
            tree.branches[span.id] = branch
            tree.size += _BRANCH_BYTES
        else:
            tree.others.append(span.id)
            if first_of(attributes, conventions.DATABASE):
                scope.notes.append(Note(gap=DATABASE_SPANS))
        for note in scope.notes:
            tree.notes.append((span.id, note))
            tree.size += _BRANCH_BYTES if note.gap or note.problem else _SPAN_BYTES

    def needs_mapping(self, tool: str) -> bool:
        return self._actions_of(tool) is None

    def shown(self) -> set[str]:
        """What these spans show that bears on the notes of others."""
        actions = [action for its in (*self._tools.values(), *self._memory.values()) for action in its]
        shown = {path for action in actions for path in action.shown()}
        return shown | {_DIRECT_EVENTS} if self._has_direct_events else shown

    def _compile(self, name: str, tools: tuple[Tool, ...]) -> list[Action]:
        refusals = {path for tool in tools for path, _ in clauses(tool.unless)}
        return [
            Action(name, place, tool, is_rare=any(path in refusals for path, _ in clauses(tool.when)))
            for place, tool in enumerate(tools)
            if tool.op != "ignore"
        ]

    def _actions_of(self, tool: str) -> list[Action] | None:
        """By its own name, else by the first pattern that matches."""
        if tool not in self._known:
            self._known[tool] = next((its for pattern, its in self._patterns if pattern.match(tool)), None)
        return self._known[tool]

    def _name_run(self, tree: SpanTree, scope: Scope) -> None:
        """The outermost span that names a run does so for its whole trace."""
        named = self._run(scope) if self._run else first_of(scope.span.attributes, conventions.SESSION)
        if named is not None and isinstance(run := as_name(named), str):
            tree.run, tree.run_named_at = run, scope.span.start

    def _add_direct(self, tree: SpanTree, scope: Scope) -> None:
        span, self._has_direct_events = scope.span, True
        try:
            self._keep(tree, scope, "", direct_events(scope))
        except ValueError as error:
            fix = "Correct the span's attributes: they are the fields of the trace format"
            problem = Problem(span.file, span.line, f"in span {span.id}, {error}", fix)
            scope.notes.append(Note(problem=problem, loses_events=True))

    def _add_call(self, tree: SpanTree, scope: Scope, tool: str, actions: list[Action] | None) -> None:
        if actions is None:
            tree.unmapped[scope.span.id] = tool
            if tool not in self.capture_hints:
                is_bare = scope.arguments() is Lack.CONTENT and scope.result() is Lack.CONTENT
                self.capture_hints[tool] = capture_hint(scope.span) if is_bare else None
            self._on_unmapped(tool, scope)
            return
        if not actions:
            scope.notes.append(_IGNORED)
        events: list[Event] = []
        for action in actions:
            if not action.apply(scope, events):
                scope.notes.append(_LOST)
        if len(events) > 1:
            _keep_in_order(events)
        self._keep(tree, scope, tool, events)

    def _keep(self, tree: SpanTree, scope: Scope, tool: str, events: list[Event]) -> None:
        for event in events:
            tree.size += _EVENT_BYTES + 2 * len(event.value or "")
            if self._store and event.store is None and (event.key or event.id):
                if isinstance(store := as_name(self._store(scope)), Lack):
                    gap = lacking(tool or "auditor.op", "store", Lack.FIELD)
                    scope.notes.append(Note(gap=gap, loses_events=True))
                else:
                    event.store = store
        tree.calls.append(Call(scope.span.id, tool, scope.span.start, scope.span.end, events))

    def _branch(self, scope: Scope, kind: str | None) -> Branch | None:
        span, step = scope.span, None
        is_entry = span.is_entry or not span.parent
        role: Role = "entry"
        if "branches" in self._conditions:
            role = "agent" if self._meets("branches", scope) else role
        elif "auditor.branch" in span.attributes:
            role = "tagged"
        else:
            step = self._graph_step(scope) if kind in ("chain", "agent", "SPAN") else None
            role = "agent" if step is not None or kind == "agent" else role
        if role == "entry" and not is_entry:
            return None
        outcome: Outcome = "failed" if span.failed else "finished"
        if self._meets("winner", scope):
            outcome = "won"
        elif self._meets("discarded", scope):
            outcome = "discarded"
        label = str(first_of(span.attributes, conventions.AGENT_NAME) or span.name or span.id)
        end = span.end + span.coarse  # After the writes of its last millisecond.
        return Branch(
            label, span.id, span.start, end, outcome, span.file, span.line, span.host, role, is_entry, step
        )

    def _meets(self, setting: str, scope: Scope) -> bool:
        answer = setting in self._conditions and self._conditions[setting](scope)
        if answer is Lack.CUT:
            scope.notes.append(Note(gap=lacking("agents", setting, answer)))
        return answer is True

    def _graph_step(self, scope: Scope) -> int | None:
        """All that runs inside a LangGraph node has the node's metadata, but only the node has its name."""
        span, attributes = scope.span, scope.span.attributes
        metadata = parsed(attributes.get("metadata"))
        if metadata is Lack.CUT:
            scope.notes.append(Note(gap=lacking("chains", "metadata", Lack.CUT)))
        said, prefixes = (
            (metadata, ("",)) if type(metadata) is dict else (attributes, conventions.NODE_PREFIXES)
        )
        for prefix in prefixes:
            if said.get(prefix + "langgraph_node") == span.name.removeprefix("execute_task "):
                step = str(said.get(prefix + "langgraph_step"))
                return int(step) if step.isdecimal() and len(step) < 19 else None
        return None


def _note_incomplete(scope: Scope, kind: str | None) -> None:
    """A call to a model often has more messages or tokens than a span holds, and no events of ours."""
    span = scope.span
    if kind == "model":
        if span.dropped:
            scope.notes.append(Note(gap=DROPPED, if_shown=_DIRECT_EVENTS))
    elif span.dropped or kind in ("tool", "agent") or not span.parent:
        loses_events = span.unfinished or "auditor.op" in span.attributes
        scope.notes.append(Note(gap=DROPPED if span.dropped else UNFINISHED, loses_events=loses_events))


def _keep_in_order(events: list[Event]) -> None:
    """What a call reads before it writes can't stand at the call's end."""
    later_start = None
    for event in reversed(events):
        if event.op not in AT_SPAN_END:
            later_start = event.ts
        elif later_start is not None:
            event.ts_end = later_start
