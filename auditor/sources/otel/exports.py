"""The spans of a file, and what there is to say about its other records."""

import io
import json
import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field

from auditor.core.errors import Problem
from auditor.sources import limits
from auditor.sources.imported import ImportDiagnostics
from auditor.sources.inputs import UnreadableError, too_expansive
from auditor.sources.json_records import Record, records, too_long
from auditor.sources.otel.formats import NoSpansError, spans_in
from auditor.sources.otel.gaps import EVENTS_IN_LOGS
from auditor.sources.otel.refusals import is_framed, refusal
from auditor.sources.otel.spans import Origin, Span
from auditor.sources.source import Input

MAX_DOCUMENT_BYTES = 512 << 20
CHUNKS_FOR_A_PROCESS = 16
_CHUNK_BYTES = 1 << 20
_RECORD_BYTES = 100

_OTHER_SIGNAL = re.compile(rb'\{\s*"resource_?(?:[Ll]ogs|[Mm]etrics|[Pp]rofiles)"')
_PART_OF_A_SPAN = re.compile(
    rb'"(?:resource_?[sS]pans|span_?[iI][dD]|parent_?[iI]d|start_?[tT]ime|span_data|run_type)"\s*:'
)
_LOG_LINE = re.compile(rb'"(?:msg|message|body|level|severity\w*)"\s*:')
_TIMED = re.compile(rb'"(?:start|end)_?(?:[tT]ime|ed_at)')


@dataclass
class Chunk:
    """Records that are read together, each with its file. A problem stands where a file broke off."""

    records: list[tuple[str, Record | Problem]] = field(default_factory=list)
    size: int = 0

    def spans(self, diagnostics: ImportDiagnostics) -> Iterator[Span]:
        """A record that can't be read is a problem, and the rest are still read."""
        for file, record in self.records:
            problem = (
                record if isinstance(record, Problem) else (yield from _spans(record, file, diagnostics))
            )
            if problem:
                diagnostics.problems.append(problem)


def chunks_of(files: Iterable[Input], most_bytes: int) -> Iterator[Chunk]:
    """`most_bytes` is for one record."""
    chunk = Chunk()
    for file in files:
        for record in _records(file, min(most_bytes, MAX_DOCUMENT_BYTES)):
            chunk.records.append((file.name, record))
            chunk.size += _RECORD_BYTES + (0 if isinstance(record, Problem) else len(record.text))
            if chunk.size >= _CHUNK_BYTES:
                yield chunk
                chunk = Chunk()
    yield chunk


def _records(file: Input, most_bytes: int) -> Iterator[Record | Problem]:
    head = file.head
    file.forget_head()
    try:
        if refused := refusal(head):
            raise UnreadableError(Problem(file.name, None, *refused))
        yield from _frames(file, most_bytes) if is_framed(head) else records(file, most_bytes)
    except UnreadableError as error:
        problem = error.problem
        if problem == too_long(file.name, problem.line or 0, most_bytes):
            fix = "Export fewer traces at a time, or one on each line"
            fix += ", or raise --memory-limit" if most_bytes < MAX_DOCUMENT_BYTES else ""
            problem = Problem(file.name, problem.line, problem.cause, fix)
        yield problem


def _spans(
    record: Record, file: str, diagnostics: ImportDiagnostics
) -> Generator[Span, None, Problem | None]:
    line, text, kind = record
    if kind == "object" and _OTHER_SIGNAL.match(text):
        diagnostics.skipped["batches of logs and metrics"] += 1
        if b'"auditor.op"' in text:
            diagnostics.gaps[EVENTS_IN_LOGS] += 1
        return None
    if kind == "text":
        if _PART_OF_A_SPAN.search(text):
            cause = "this is a part of a span, mixed with other text or without its beginning"
            return Problem(file, line, cause, "Give the exporter a file of its own")
        diagnostics.skipped["lines that are not spans"] += 1
        return None
    try:
        yield from spans_in(text, Origin(file, line, text))
    except NoSpansError:
        # An application's own log lines name the span that they were written in.
        if _PART_OF_A_SPAN.search(text) and (_TIMED.search(text) or not _LOG_LINE.search(text)):
            return Problem(file, line, "this is not a span of any export that is read", "Export OTLP/JSON")
        diagnostics.skipped["lines that are not spans"] += 1
    except json.JSONDecodeError as error:
        cause = (
            f"the JSON is cut short or malformed ({error.msg.removesuffix(' at')} at column {error.colno})"
        )
        at = min(line + error.lineno - 1, line + text.rstrip().count(b"\n"))
        return Problem(file, at, cause, "Start each document on a new line, and flush the tracer at exit")
    except RecursionError:
        return Problem(file, line, "the JSON is nested too deeply", "Log such values as text")
    except UnicodeError:
        return Problem(file, line, "this record is not valid UTF-8", "Export it again, or give --encoding")
    except ValueError as error:
        return Problem(file, line, f"this is not a span as exporters write it: {error}", "Export it again")
    return None


def _frames(file: Input, most_bytes: int) -> Iterator[Record]:
    """The Collector's compressed batches. Each counts as a line."""
    import pyarrow as pa

    stored = expanded = line = 0
    with file.open() as stream:
        while prefix := stream.read(4):
            line, size = line + 1, int.from_bytes(prefix)
            frame = stream.read(min(size, most_bytes))
            text = bytearray()
            try:
                if len(prefix) < 4 or len(frame) < size:
                    raise EOFError
                batch = pa.CompressedInputStream(io.BytesIO(frame), "zstd")
                while len(text) <= most_bytes and (more := batch.read(1 << 20)):
                    text += more
            except (OSError, EOFError) as error:
                cause, fix = "this batch is cut off or damaged", "Stop the Collector before copying its file"
                raise UnreadableError(Problem(file.name, line, cause, fix)) from error
            stored, expanded = stored + size, expanded + len(text)
            if len(text) > most_bytes:
                raise UnreadableError(too_long(file.name, line, most_bytes))
            if expanded > limits.most_decompressed(stored):
                raise too_expansive(file.name)
            if refused := refusal(bytes(text[:200])):
                raise UnreadableError(Problem(file.name, line, *refused))
            yield Record(line, bytes(text), "object")
