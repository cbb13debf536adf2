"""Spans wait on disk and go to other processes, and the report stays the same."""

import json
import random
import re
import sqlite3

import pytest

from auditor.sources.otel import exports, reading
from tests.otel_source.support import MAPPING, blockers, told
from tests.support.notation import check_json, run_cli

TOOLS = """
[keys."*"]
shared = true

[otel.tools]
lock = { op = "lock", key = "{arguments.key}", id = "{result.id}" }
unlock = { op = "release", id = "{arguments.id}" }
jot = { op = "write", key = "{arguments.key}", value = "{arguments.value}" }
peek = { op = "read", key = "{arguments.key}", value = "{result}" }
sell = [
    { op = "read", key = "{arguments.key}", value = "{result.old}" },
    { op = "write", key = "{arguments.key}", value = "{result.new}" },
]
"""
REQUESTS = 40


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(exports, "_CHUNK_BYTES", 5000)
    monkeypatch.setattr(reading, "_GROUP_BYTES", 50_000)


def linked_traces(app, number):
    """One race. The rest is legal only if the traces are read together."""
    first, second = (app.agent(name, **{"session.id": f"talk {number}"}) for name in "AB")
    app.tool(first, "lock", {"id": f"lease {number}"}, key=f"door/{number}")
    app.tool(first, "jot", key=f"note/{number}", value={"text": number})
    app.tool(second, "unlock", id=f"lease {number}")
    app.end(first, second)
    late, early, reader = app.agent("late"), app.agent("early"), app.agent("reader")
    app.end(
        app.start_tool(late, "sell", {"old": 9, "new": 8}, key=f"stock/{number}"),
        app.start_tool(early, "sell", {"old": 10, "new": 9}, key=f"stock/{number}"),
    )
    app.tool(reader, "peek", {"wrapped": {"text": number}}, key=f"note/{number}")
    app.end(late, early, reader)
    root, a, b = app.rivals()
    for agent in (a, b):
        app.get(agent, f"budget/{number}", 100)
    app.put(b, f"budget/{number}", 95)
    app.put(a, f"budget/{number}", 90)
    app.get(root, f"budget/{number}", 90)
    app.end(a, b, root)


def test_the_report_is_the_same_on_disk_and_in_processes(app):
    for number in range(REQUESTS):
        linked_traces(app, number)
    lines = app.save().read_text().splitlines(keepends=True)
    random.Random(0).shuffle(lines)
    lines += lines[:10]
    paths = [app.folder / f"part{part}.jsonl" for part in range(2)]
    for part, path in enumerate(paths):
        path.write_text("".join(lines[part::2]))
    arguments = (*paths, "--config", app.config(TOOLS + MAPPING), "--clock-skew", "0ms")

    report, _ = check_json(*arguments, "--jobs", 1)
    assert report["coverage"]["skipped"] == {"spans that were exported twice": 30}
    assert blockers(report) == "peek never returns a value that was written, though it reads after writes"
    assert told(report, "lost-update") == sorted(
        f"lost-update inferred A budget/{number}" for number in range(REQUESTS)
    )
    for options in (("--memory-limit", "2MB"), ("--memory-limit", "4GB", "--jobs", 2)):
        assert json.dumps(check_json(*arguments, *options)[0]) == json.dumps(report)


def test_a_run_that_is_too_large_is_refused_with_the_limit_that_it_needs(app):
    app.lose_an_update(*app.rivals()[1:])
    long = app.agent("long", **{"session.id": "nightly"})
    for number in range(500):
        app.put(long, "count", number)
    app.end(long)
    arguments = (app.save(), "--config", app.config(), "--memory-limit")
    report, status = check_json(*arguments, "2MB")
    (problem,) = report["problems"]
    assert (status, problem["cause"].startswith("run 'nightly' was not audited")) == (2, True)
    assert told(report, "lost-update")
    assert not check_json(*arguments, re.search(r"\d+MB", problem["fix"])[0])[0]["problems"]


def test_a_full_disk_is_told_with_its_fix(app, monkeypatch):
    def connect(*arguments, connect=sqlite3.connect, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 2")
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)
    for number in range(5):
        linked_traces(app, number)
    result = run_cli("check", app.save(), "--config", app.config())
    assert (result.exit_code, "set TMPDIR" in result.stderr) == (2, True)
