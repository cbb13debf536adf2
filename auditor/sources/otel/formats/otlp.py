"""OTLP/JSON, as SDKs, the Collector, Tempo and Jaeger's newer API write it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from auditor.sources.otel.spans import (
    CALLED_FROM_OUTSIDE,
    ERROR,
    Nanoseconds,
    Origin,
    Span,
    decode_json,
    hex_id,
    host_of,
    parent_id,
    with_events,
)

_PARENT_IS_REMOTE = 0x200


class _Message(msgspec.Struct, gc=False, rename="camel"):
    pass


class _Value(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None

    def plain(self) -> Any:
        if self.int_value is not None:
            return self.int_value
        if self.array_value is not None:
            return [value.plain() for value in self.array_value.values]
        if self.kvlist_value is not None:
            return _plain(self.kvlist_value.values)
        if self.bool_value is not None:
            return self.bool_value
        return self.double_value if self.double_value is not None else self.bytes_value or self.string_value


class _Pair(_Message):
    key: str = ""
    value: _Value = msgspec.field(default_factory=_Value)


class _Array(_Message):
    values: tuple[_Value, ...] = ()


class _Pairs(_Message):
    values: tuple[_Pair, ...] = ()


class _Status(_Message):
    code: int | str = 0
    message: str | None = None


class _Attributed(_Message):
    attributes: tuple[_Pair, ...] = ()
    dropped_attributes_count: int = 0


class _SpanEvent(_Attributed):
    time_unix_nano: Nanoseconds = 0
    name: str = ""


class _Span(_Attributed, kw_only=True):
    trace_id: str
    span_id: str
    start_time_unix_nano: Nanoseconds
    end_time_unix_nano: Nanoseconds
    parent_span_id: str | None = None
    name: str = ""
    kind: int | str = 0
    flags: int = 0
    status: _Status | None = None
    events: tuple[_SpanEvent, ...] = ()
    dropped_events_count: int = 0
    dropped_links_count: int = 0


class _ScopeSpans(_Message):
    spans: tuple[_Span, ...] = ()


class _ResourceSpans(_Message):
    scope_spans: tuple[_ScopeSpans, ...] = ()
    instrumentation_library_spans: tuple[_ScopeSpans, ...] = ()
    resource: _Attributed | None = None


class _Export(_Message):
    resource_spans: tuple[_ResourceSpans, ...] = ()
    batches: tuple[_ResourceSpans, ...] = ()


# Not strict, since OTLP writes 64-bit integers as strings.
_DECODER = msgspec.json.Decoder(_Export, strict=False)
_ANY_OBJECT = msgspec.json.Decoder(dict[str, Any])


def decoded(text: bytes, origin: Origin) -> Iterator[Span]:
    try:
        return _spans(decode_json(_DECODER, text), origin)
    except msgspec.ValidationError:
        return respelt(decode_json(_ANY_OBJECT, text), origin)


def respelt(record: dict[str, Any], origin: Origin) -> Iterator[Span]:
    """Protobuf's JSON mapping also allows `resource_spans`, and null for what is absent."""
    return _spans(msgspec.convert(_in_camel_case(record), _Export, strict=False), origin)


def _in_camel_case(value: Any) -> Any:
    if type(value) is dict:
        return {_camel(name): _in_camel_case(part) for name, part in value.items() if part is not None}
    return [_in_camel_case(part) for part in value] if type(value) is list else value


@lru_cache(maxsize=256)
def _camel(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def _spans(export: _Export, origin: Origin) -> Iterator[Span]:
    for group in export.resource_spans + export.batches:
        resource = _plain(group.resource.attributes) if group.resource else {}
        host = host_of(resource)
        for scope in group.scope_spans + group.instrumentation_library_spans:
            for raw in scope.spans:
                span = Span(
                    raw.trace_id.lower() if len(raw.trace_id) == 32 else hex_id(raw.trace_id, 16),
                    raw.span_id.lower() if len(raw.span_id) == 16 else hex_id(raw.span_id, 8),
                    parent_id(raw.parent_span_id),
                    raw.name,
                    raw.start_time_unix_nano,
                    raw.end_time_unix_nano,
                    {pair.key: pair.value.string_value or pair.value.plain() for pair in raw.attributes},
                    resource,
                    raw.status is not None and raw.status.code in ERROR,
                    raw.kind in CALLED_FROM_OUTSIDE or raw.flags & _PARENT_IS_REMOTE != 0,
                    origin.file,
                    origin.line_of(raw.span_id),
                    host,
                    (raw.status and raw.status.message) or "",
                    bool(raw.dropped_attributes_count or raw.dropped_events_count or raw.dropped_links_count),
                )
                if raw.events:
                    span.dropped |= any(event.dropped_attributes_count for event in raw.events)
                    events = [(e.name, e.time_unix_nano, _plain(e.attributes)) for e in raw.events]
                    yield from with_events(span, events)
                else:
                    yield span


def _plain(pairs: tuple[_Pair, ...]) -> dict[str, Any]:
    return {pair.key: pair.value.plain() for pair in pairs}
