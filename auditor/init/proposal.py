"""From logs to the text of a configuration."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from auditor.config import Config
from auditor.core.errors import Problem
from auditor.init.calls import Sampler
from auditor.init.fields import field_tables
from auditor.init.mapping import draft_mapping
from auditor.init.sharing import store_tables
from auditor.init.tables import Table, comment
from auditor.sources import native
from auditor.sources.detection import assign
from auditor.sources.imported import ImportDiagnostics
from auditor.sources.inputs import File, UnreadableError
from auditor.sources.langgraph import tool_spans
from auditor.sources.listing import Listing
from auditor.sources.native.sampling import sample_records
from auditor.sources.processes import collector_paused
from auditor.sources.source import Input, Source

_MOST_RECORDS, _MOST_FILES, _FEWEST_OF_A_FILE = 5000, 100, 200
_TEXT_SUFFIXES = ("", ".json", ".csv", ".tsv", ".log", ".txt")
_LINES = next(source for source in native.SOURCES if source.name == "jsonl")
_HEADING = (
    "Written by `auditor init` from a sample of the logs. Each comment says what a setting rests on. "
    "Search for QUESTION to find what the logs didn't tell."
)


@dataclass(frozen=True)
class Proposal:
    text: str
    tools: int
    """How many were mapped."""
    fields: int
    ops: int
    questions: list[str]
    problems: list[Problem]
    has_logs: bool


def propose(paths: list[str], config: Config) -> Proposal:
    logs, problems = _logs(Listing(paths, config.encoding), config)
    diagnostics = ImportDiagnostics(problems=problems)
    exports = [file for file, source in logs if source.name == "otel"]
    databases: list[Input] = [file for file, source in logs if source.name == "langgraph"]
    with collector_paused():
        sampler = Sampler()
        diagnostics.problems += sampler.read(exports, config)
        sampler.add(tool_spans(databases, config))
        sample = sampler.sample()
    mapping = draft_mapping(sample)
    tools = mapping.tables()
    tables = [*store_tables(sample, mapping.kinds, tools), *tools] if tools else []
    records = list(_records([log for log in logs if log[1] in native.SOURCES], diagnostics))
    foreign = [it for it in records if not {"op", "branch"} <= {str(name).lower() for name in it}]
    named = list(field_tables(foreign if len(foreign) * 2 > len(records) else records)) if records else []

    everything = _settings_of(config) + named + tables
    # A heading with no settings is needed only by the questions under it.
    blocks = [
        table.text()
        for table, following in zip(everything, [*everything[1:], None], strict=False)
        if table.settings or (following and not following.path)
    ]
    if not blocks:
        blocks = ["# These logs need no settings."]
    counts = {it.path[0]: len(it.settings) for it in named if it.path and not it.question}
    return Proposal(
        "\n\n".join(["\n".join(comment(_HEADING)), *blocks]) + "\n",
        len({table.path for table in tools if not table.is_off}),
        counts.get("fields", 0),
        counts.get("ops", 0),
        [table.question for table in everything if table.question],
        diagnostics.problems,
        bool(
            sample.spans or records or any(it.name != "otel" and it not in native.SOURCES for _, it in logs)
        ),
    )


def _logs(listing: Listing, config: Config) -> tuple[list[tuple[File, Source]], list[Problem]]:
    logs, others = assign(listing.files, config)
    if not logs:
        # In a folder, or with a prefix on each line, a log with names of its own doesn't look like one yet.
        files = [replace(it, in_folder=False) for it in listing.files if it.suffix in _TEXT_SUFFIXES]
        if unmapped := assign(files, config)[0] or [(it, _LINES) for it in files if b'{"' in it.head]:
            return unmapped, listing.passed_over.problems
    return logs, listing.passed_over.problems + others.problems


def _settings_of(config: Config) -> list[Table]:
    """What it took to read the logs, `check` needs too."""
    settings = {"input-format": config.input_format, "encoding": config.encoding}
    return [Table((), {name: it for name, it in settings.items() if it})]


def _records(logs: list[tuple[File, Source]], diagnostics: ImportDiagnostics) -> Iterator[dict[str, Any]]:
    logs = logs[:_MOST_FILES]
    for file, source in logs:
        try:
            yield from sample_records(file, source.name, max(_MOST_RECORDS // len(logs), _FEWEST_OF_A_FILE))
        except UnreadableError as error:
            diagnostics.problems.append(error.problem)
