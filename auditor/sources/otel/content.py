"""A call's arguments and result as its tool saw them, out of the text and envelopes that frameworks add."""

import ast
import re
import warnings
from enum import Enum
from typing import Any

import msgspec

from auditor.sources.otel.conventions import ADK, ARGUMENTS, REDACTED, RESULT
from auditor.sources.otel.notes import Note
from auditor.sources.otel.spans import Span, decode_json


class Lack(Enum):
    """Why a path gives no value."""

    FIELD = "the path leads nowhere"
    CONTENT = "the attribute wasn't recorded"
    CUT = "the JSON is cut short"


_JSON = msgspec.json.Decoder()
_MEANT_AS_JSON = re.compile(r'\s*(?:\{|\[\s*(?:[\[\]{"\'\d-]|$)|"(?:[^"\\]|\\.)*+"?\s*$)')
_OBJECT = re.compile(r"[A-Z]\w*\(\w+=.*\)$|(\w+=)", re.DOTALL)
_BETWEEN_FIELDS = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|(?<!,) (?=\w+=)""")
_MOST_PYTHON_TEXT = 1 << 18
_MOST_ENVELOPES = 8
_UNREAD: Any = object()
_NO_ITEM = Lack.CONTENT  # An enum's members are slow to look up.


class Scope:
    """A span, with its content parsed at most once."""

    __slots__ = ("_arguments", "_result", "_says_error", "item", "notes", "span")

    def __init__(self, span: Span) -> None:
        self.span = span
        self.item: Any = _NO_ITEM
        self.notes: list[Note] = []
        self._arguments = self._result = _UNREAD
        self._says_error = False

    def logged(self, names: tuple[str, ...]) -> Any:
        """Content with its envelopes on."""
        attributes = self.span.attributes
        value = first_of(attributes, names)
        if value == "{}" and attributes.get(ADK + "tool_response") == attributes.get(ARGUMENTS[2]) == "{}":
            return Lack.CONTENT  # What ADK logs with capture off.
        return parsed(value)

    def arguments(self) -> Any:
        if self._arguments is _UNREAD:
            self._arguments = _bare_arguments(self.logged(ARGUMENTS))
        return self._arguments

    def result(self) -> Any:
        if self._result is _UNREAD:
            result = self.logged(RESULT)
            is_bare = type(result) is dict and _ENVELOPE_FIELDS.isdisjoint(result)
            for _ in () if is_bare else range(_MOST_ENVELOPES):
                if (inner := self._opened(result)) is _UNREAD:
                    break
                result = _whole(inner)
            self._result = result
        return self._result

    def failed(self) -> bool:
        """By the span's status, or by an envelope's."""
        if not self.span.failed and self._result is _UNREAD:
            logged = first_of(self.span.attributes, RESULT)
            if type(logged) is not str or "rror" in logged:
                self.result()
        return self.span.failed or self._says_error

    def _opened(self, result: Any) -> Any:
        """What is inside one envelope."""
        match result:
            case {"type": "tool", "data": {"tool_call_id": _} as message}:
                return message
            case {"lc": 1, "type": "constructor", "kwargs": {"tool_call_id": _} as message}:
                return message
            case {"tool_call_id": _, "content": content}:
                self._says_error |= result.get("status") == "error"
                return content
            case {"output": output, "kwargs": dict()} if len(result) == 2:  # OpenLLMetry
                return output
            case {"name": str(), "response": dict(response)} if result.keys() <= _FUNCTION_RESPONSE:
                return response
            case {"result": value} if len(result) == 1 and _is_from_adk(self.span):
                return value
            case {"content": [{"type": "text"}] as blocks} if result.keys() <= _MCP_RESULT:
                self._says_error |= result.get("isError", result.get("is_error")) is True
                return blocks
            case [{"text": str(text)} as block] if block.keys() <= {"text"} or block.get("type") == "text":
                return text
            case [{"json": value} as block] if len(block) == 1:
                return value
            case {"type": "text", "text": str(text)} if result.keys() <= _TEXT_BLOCK:
                return text
        return _UNREAD


_ENVELOPE_FIELDS = frozenset(("type", "content", "kwargs", "response", "result"))
_FUNCTION_RESPONSE = {"id", "name", "response", "will_continue", "scheduling", "parts"}
_MCP_RESULT = {"content", "isError", "is_error", "structuredContent", "structured_content", "meta", "_meta"}
_TEXT_BLOCK = {"type", "text", "annotations", "meta", "_meta"}


def _is_from_adk(span: Span) -> bool:
    return any(name.startswith(ADK) for name in span.attributes)


def _bare_arguments(arguments: Any) -> Any:
    if type(arguments) is not dict or not ("args" in arguments or "input_str" in arguments):
        return arguments
    match arguments:
        case {"input_str": text, "kwargs": dict()}:  # OpenLLMetry
            return arguments.get("inputs") or _whole(text)
        case {"args": list(positional), "kwargs": dict(named)} if len(arguments) == 2:  # A decorator
            return {str(place): value for place, value in enumerate(positional)} | named
        case {"type": "tool_call", "args": dict(named)}:
            return named
    return arguments


def first_of(attributes: dict[str, Any], names: tuple[str, ...]) -> Any:
    for name in names:
        if name in attributes:
            return attributes[name]
    return None


def parsed(value: Any) -> Any:
    """Content comes as JSON text, as Python prints it, as plain text or already structured."""
    if type(value) is not str:
        return Lack.CONTENT if value is None else value
    if value[:1] != "{" and not _MEANT_AS_JSON.match(value):
        return Lack.CONTENT if value in REDACTED else value
    try:
        return decode_json(_JSON, value)
    except (ValueError, RecursionError):
        return _from_python(value, Lack.CUT)


def _whole(value: Any) -> Any:
    """Text inside a whole envelope wasn't cut short, whatever it looks like."""
    content = parsed(value)
    return value if content is Lack.CUT or value is None else content


def parts_of(text: str) -> Any:
    """What a path finds in text: also the fields of `Stock(qty=9)` and `qty=9 sku='a'`, as objects print."""
    if (content := parsed(text)) is not text:
        return content
    if not (match := _OBJECT.match(text)) or len(text) > _MOST_PYTHON_TEXT:
        return text
    source = f"_({_BETWEEN_FIELDS.sub(lambda found: found[1] or ',', text)})" if match[1] else text
    return _from_python(source, text)


def _from_python(text: str, otherwise: Any) -> Any:
    """The text is only parsed. Nothing in it is run."""
    if len(text) > _MOST_PYTHON_TEXT:
        return otherwise
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.strip(), mode="eval")
        return _JSON.decode(msgspec.json.encode(_literal(tree.body)))
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        return otherwise


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Dict(keys, values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Call(args=[], keywords=[_, *_] as fields):
            return {str(field.arg): _literal(field.value) for field in fields}
        case ast.Call():  # Such as a datetime or a Decimal.
            return ast.unparse(node)
        case None:
            raise ValueError("a dict is unpacked")
    return ast.literal_eval(node)
