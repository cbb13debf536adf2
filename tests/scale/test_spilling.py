"""Input larger than the memory limit."""

import os
import re
import signal
import subprocess
import sys

import polars as pl
import pytest

import auditor
from auditor.sources.native import chunks
from tests.support.loading import COMMIT, PADDING, load
from tests.support.notation import check_json, run_cli, write_jsonl


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_BLOCK_BYTES", 50_000)
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 50_000)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("output", ["json", "html"])
def test_the_report_is_the_same_bytes(logs, output):
    whole, spilled = (
        run_cli("check", logs, "--output-format", output, *flags).stdout
        for flags in ([], ["--memory-limit", "3MB"])
    )
    assert "phantom-commit" in whole
    assert spilled == whole


@pytest.mark.usefixtures("small_chunks")
def test_parts_hold_whole_runs_in_file_order(logs):
    whole, spilled = load(logs), load(logs, memory_limit="1MB")
    assert (whole.spilled, len(list(whole.parts())), spilled.spilled) == (False, 1, True)
    parts = list(spilled.parts())
    assert len(parts) > 10
    assert sum(part["run"].n_unique() for part in parts) == 151
    by_run = [events.sort("run", maintain_order=True) for events in (pl.concat(parts), *whole.parts())]
    assert by_run[0].equals(by_run[1])
    assert spilled.select(["loop"]).equals(whole.select(["loop"]))


@pytest.mark.parametrize("limit", ["1MB", "2MB", "3MB"])
def test_names_do_not_pile_up_from_part_to_part(logs, limit):
    """polars frees its table of names only when no column uses it, so this needs a process of its own."""
    program = """
import sys, auditor, polars as pl
from auditor.engine.audit import Audit
from auditor.sources.native import chunks
config = auditor.Config(memory_limit=sys.argv[2])
chunks._BLOCK_BYTES = chunks._CHUNK_BYTES = 50_000
Audit(config).of(auditor.load(sys.argv[1], config), lambda *_: print(len(pl.Categories().to_series())))
"""
    counts = subprocess.check_output([sys.executable, "-c", program, logs, limit], text=True).split()
    assert len(counts) > 5
    assert set(counts) == {"0"}


def test_a_run_too_large_is_refused_and_the_limit_suggested_is_enough(tmp_path):
    path = write_jsonl(tmp_path / "t.jsonl", [*PADDING, COMMIT])
    report, status = check_json(path, "--memory-limit", "100kB")
    assert (status, report["summary"]["runs"]) == (2, 1)
    [problem] = report["problems"]
    assert "run 'padding' was not audited: its 600 events need more" in problem["cause"]
    assert check_json(path, "--memory-limit", re.search(r"\d+MB", problem["fix"])[0])[0]["problems"] == []


def start(setup, logs, temporary):
    """`auditor check` in a process of its own, with a small limit."""
    temporary.mkdir()
    command = [sys.executable, "-c", f"{setup}\nfrom auditor.cli import main; main()", "check", logs]
    environment = os.environ | {"TMPDIR": str(temporary)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*command, "--memory-limit", "1MB"], env=environment, text=True, **pipes)


PAUSE_ONCE_SPILLED = """
import signal, time, auditor.engine.audit as audit
signal.signal(signal.SIGINT, signal.default_int_handler)
def pause(self, trace, progress):
    print(trace.spilled, flush=True)
    time.sleep(60)
audit.Audit.of = pause
"""


@pytest.mark.parametrize(
    ("ending", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_no_file_outlives_a_signal(logs, tmp_path, ending, status):
    with start(PAUSE_ONCE_SPILLED, logs, tmp_path / "temporary") as process:
        assert process.stdout.readline() == "True\n"
        process.send_signal(ending)
        assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, list((tmp_path / "temporary").iterdir())) == (status, [])


def test_a_full_disk_is_explained_and_nothing_is_left(logs, tmp_path):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    with start(no_room, logs, tmp_path / "temporary") as process:
        errors = process.communicate()[1]
    assert errors.startswith(f"error: can't write temporary files in {tmp_path / 'temporary'}")
    assert (process.returncode, list((tmp_path / "temporary").iterdir())) == (2, [])


def test_findings_that_an_explanation_cant_hold_are_refused_before_they_are_worded(tmp_path):
    branches = range(20_000)
    events = [{"branch": "loser", "op": "write", "key": "k", "version": 1}]
    events += [{"branch": f"b{each}", "op": "read", "key": "k", "version": 1} for each in branches]
    path = write_jsonl(tmp_path / "t.jsonl", [*events, {"branch": "loser", "op": "rollback"}])
    explain = "explain", path, "--key", "k", "--memory-limit"
    result = run_cli(*explain, "500MB")
    assert (result.exit_code, "20,000 findings or more don't fit" in result.stderr) == (2, True)
    assert run_cli(*explain, re.search(r"over (\d+MB)", result.stderr)[1]).exit_code == 0


def test_the_rules_of_one_long_run_give_the_same_report_on_threads(tmp_path, monkeypatch):
    path = tmp_path / "long.jsonl"
    run_cli("simulate", "-o", path, "--events", 20_000, "--fault", "all", "--faults-per-run", 60)
    alone = auditor.audit(path).to_dict()
    monkeypatch.setattr("auditor.engine.findings.PART_EVENTS", 1)
    assert len(alone["findings"]) >= 60
    assert auditor.audit(path, jobs=4).to_dict() == alone
