"""The events that one span stands for, by a tool's mapping or by its own `auditor.*` attributes."""

from collections.abc import Callable
from typing import Any

import msgspec
import xxhash

from auditor.config.otel import TEMPLATES, Tool
from auditor.core.fields import FIELDS, fold
from auditor.core.vocabulary import OP_NAMES
from auditor.events.values import canonical
from auditor.sources.imported import Event
from auditor.sources.otel.content import Lack, Scope, parsed
from auditor.sources.otel.conventions import OURS
from auditor.sources.otel.gaps import OUTCOME_UNKNOWN, lacking
from auditor.sources.otel.notes import Note
from auditor.sources.otel.paths import any_clause, as_cell, as_name, condition, template
from auditor.sources.otel.spans import Span

AT_SPAN_END = frozenset(("read", "scan", "rebind", "receive", "lock"))
"""Standing as late as it can, a read follows any write that it may have seen. Others stand first."""

_FLAGS = ("pinned", "refresh", "compensable", "idempotent")
_MAY_HAPPEN_DESPITE_ERROR = ("write", "delete", "increment", "lock", "reserve", "send", "call", "commit")
_REQUIRED = {
    op: [f.name for f in FIELDS if op in f.required_by and f.name not in ("op", "branch")] for op in OP_NAMES
}
_LONGEST_VALUE = 1024
_FAILED, _DOUBTED = Note("failed calls"), Note(gap=OUTCOME_UNKNOWN)
_RULED_OUT = Note("calls that a mapping's `when` or `unless` rules out")


def moment(event: Event) -> int:
    return (event.ts_end if event.op in AT_SPAN_END else event.ts) or 0


def _integer(value: Any) -> int | None:
    if type(value) is str and len(value) < 21 and value.removeprefix("-").isdecimal():
        value = int(value)
    return value if type(value) is int and -(2**63) <= value < 2**63 else None


def _scalar(kind: type) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError:
            return Lack.FIELD

    return convert


def _short(cell: str) -> str:
    """Values are only compared, so a long one is kept as its beginning and a digest."""
    if len(cell) <= _LONGEST_VALUE // 4 or len(cell := canonical(cell)) <= _LONGEST_VALUE:
        return cell
    return f"{cell[:60]}… {xxhash.xxh3_128_hexdigest(cell.encode())}"


_NAMES = ("key", "id", "version", "branch", "parent", "source", "agent", "commutes", "store", "based_on")
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_NAMES, as_name),
    **dict.fromkeys((*_FLAGS, "external", "absent"), _scalar(bool)),
    **dict.fromkeys(("score", "cost"), _scalar(float)),
    "value": as_cell,
}


def _put(event: Event, name: str, value: Any) -> bool:
    """False if the field can't hold the value."""
    value = _CONVERSIONS[name](value)
    if type(value) is Lack or (event.op == "increment" and name == "value" and _integer(value) is None):
        return False
    if name == "value":
        event.value = value if event.op == "scan" else _short(value)
    elif name != "version":
        setattr(event, name, value)
    elif (number := _integer(value)) is None:
        event.version_name = value
    else:
        event.version = number
    return True


def _blank(span: Span, op: str) -> Event:
    """With no branch, it belongs to the one above its span."""
    start, end = span.start, max(span.start, span.end)
    if span.coarse and op not in AT_SPAN_END:
        # Within one millisecond, reads are taken to come first, and the order of the rest is open.
        start, end = start + 1, end + 999_999
    return Event("", op, span.line, start, ts_end=end, file=span.file, clock=span.host)


def _survives_error(op: str, scope: Scope) -> bool:
    """An error doesn't say that an effect didn't happen. A failed read or undoing is taken as none."""
    if op in _MAY_HAPPEN_DESPITE_ERROR:
        return True
    scope.notes.append(_FAILED)
    return False


def _doubt(event: Event, scope: Scope) -> None:
    event.certainty = "possible"
    scope.notes.append(_DOUBTED)


def direct_events(scope: Scope) -> list[Event]:
    """Raises ValueError if the attributes aren't a valid event."""
    span = scope.span
    op = fold(str(span.attributes[OURS + "op"]))
    if op not in _REQUIRED:
        raise ValueError(f"{OURS}op is {op[:40]!r}, which is not an op")
    if span.failed and not _survives_error(op, scope):
        return []
    event = _blank(span, op)
    for name in _CONVERSIONS:
        value = span.attributes.get(OURS + name)
        is_optional = op == "release" and OURS + "id" in span.attributes
        if value is None and name in _REQUIRED[op] and not is_optional:
            raise ValueError(f"a {op} needs {OURS}{name}")
        if value is not None and not _put(event, name, value):
            raise ValueError(f"{OURS}{name} has the wrong type for a {op}")
    if parsed(span.attributes.get(OURS + "value")) is Lack.CUT:
        scope.notes.append(Note(gap=lacking(f"{OURS}op", "value", Lack.CUT)))
    if span.failed:
        _doubt(event, scope)
    return [event]


class Action:
    """One mapping of one tool. Its events carry the tool's name as their `detail`."""

    def __init__(self, name: str, place: int, tool: Tool, is_rare: bool) -> None:
        """`is_rare` if its `when` picks out the calls that another mapping rules out: there may be none."""
        self._name, self._op, self._id = name, tool.op, f"{name} {place}"
        essential = (*_REQUIRED[tool.op], "branch", "store", *(() if tool.key else ("id",)))
        lists_keys = tool.op == "scan" and tool.each
        self._fields = [
            (field, template(text, field == "value"), field in essential)
            for field in TEMPLATES
            if (text := getattr(tool, field)) and not (lists_keys and field == "value")
        ]
        self._constants = [
            (f, getattr(tool, f)) for f in (*_FLAGS, "commutes") if getattr(tool, f) is not None
        ]
        self._each = template(tool.each) if tool.each else None
        self._key_of_item = template(tool.value or "{item}") if lists_keys else None
        self._when = condition(tool.when) if tool.when else None
        self._unless = any_clause(tool.unless) if tool.unless else None
        self._absent = condition(tool.absent) if tool.absent else None
        self._found = {"when"} if is_rare else set()

    def apply(self, scope: Scope, events: list[Event]) -> bool:
        """Add the call's events. False if some event is lost for want of content."""
        failed = scope.failed()
        is_absent = self._absent is not None and self._absent(scope) is True
        holds = self._holds(scope, failed)
        if holds is False:
            scope.notes.append(_RULED_OUT)
            return True
        # A store may raise an error to say that there is no record, or that it holds a newer one.
        is_answer = is_absent or (self._op == "read" and self._when is not None and holds is True)
        if failed and not is_answer and not _survives_error(self._op, scope):
            return True
        doubtful = (failed and not is_answer) or holds is None
        if self._each is None or self._key_of_item is not None:
            return self._add(scope, events, doubtful, is_absent)
        whole = True
        for item in self._items(scope):
            scope.item = item
            is_absent = self._absent is not None and self._absent(scope) is True
            whole &= self._add(scope, events, doubtful, is_absent)
        return whole

    def _holds(self, scope: Scope, failed: bool) -> bool | None:
        """Whether the call is one that the mapping means. None if its content doesn't tell."""
        if self._unless is not None and self._unless(scope):
            return False
        if self._when is None:
            return True
        holds = self._when(scope)
        if not isinstance(holds, Lack):
            self._found.add("when")
            return holds
        if failed:  # It has no result to test, or only the error's text.
            return False if holds is Lack.FIELD and type(scope.result()) is dict else None
        self._note("when", holds, scope, essential=False)
        return False if holds is Lack.FIELD else None

    def _items(self, scope: Scope) -> list[Any]:
        assert self._each is not None
        items = parsed(self._each(scope))
        return items if isinstance(items, list) else [items]

    def _add(self, scope: Scope, events: list[Event], doubtful: bool, is_absent: bool) -> bool:
        event = _blank(scope.span, self._op)
        for field, getter, essential in self._fields:
            if is_absent and field in ("value", "version"):
                continue
            value = getter(scope)
            if value is None and not essential:
                continue
            if type(value) is not Lack and value is not None and _put(event, field, value):
                self._found.add(field)
                continue
            if essential or not scope.failed():
                self._note(field, value if type(value) is Lack else Lack.FIELD, scope, essential)
            if essential:
                return False
        if self._key_of_item is not None:
            event.value = self._keys_found(scope, self._key_of_item)
        for field, constant in self._constants:
            setattr(event, field, constant)
        if doubtful:
            _doubt(event, scope)
        event.absent, event.detail = is_absent or None, self._name
        events.append(event)
        return True

    def _keys_found(self, scope: Scope, key_of_item: Callable[[Scope], Any]) -> str | None:
        keys = []
        for item in self._items(scope):
            scope.item = item
            keys.append(key := as_name(key_of_item(scope)))
            if isinstance(key, Lack):
                self._note("value", key, scope, essential=False)
                return None
        self._found.add("value")
        return as_cell(keys)

    def _note(self, field: str, lack: Lack, scope: Scope, essential: bool) -> None:
        # A read of an absent record has no value. But a path that leads nowhere in every call is wrong.
        excuse = f"{self._id} {field}" if lack is Lack.FIELD and not essential else None
        scope.notes.append(Note(gap=lacking(self._name, field, lack, scope.span), unless_shown=excuse))

    def shown(self) -> set[str]:
        """Its paths that led somewhere."""
        return {f"{self._id} {field}" for field in self._found}
