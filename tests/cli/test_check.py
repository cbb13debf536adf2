import contextlib
import json
import os
import pty
import subprocess
import sys

import pytest

import auditor
from auditor.core.notation import parse_events
from auditor.engine.kinds import all_rules
from tests.support.notation import PROJECT, check_json, run_cli, write_jsonl

SAMPLES = PROJECT / "sample_traces"
PHANTOM = "A write k version=1; B read k version=1; A rollback; B commit"
WARNING = "A spawn root; A write k version=1; root read k version=1; A rollback; root commit"
AUDITOR = [sys.executable, "-m", "auditor"]


@pytest.mark.parametrize(
    ("trace", "flags", "verdict", "status"),
    [
        (PHANTOM, [], "violations", 1),
        (PHANTOM, ["--ignore", "phantom-commit"], "clean", 0),
        (PHANTOM, ["--select", "counter-gap,Phantom-Commit"], "violations", 1),
        (PHANTOM, ["--select", "lost-update"], "clean", 0),
        (WARNING, [], "clean", 0),
        (WARNING, ["--fail-on", "warning"], "violations", 1),
        (PHANTOM + "; C rolback", [], "invalid", 2),
        ("", [], "inconclusive", 3),
    ],
)
def test_verdict_and_exit_status(tmp_path, trace, flags, verdict, status):
    path = write_jsonl(tmp_path / "t.jsonl", trace)
    report, exit_status = check_json(path, *flags)
    assert (report["verdict"], exit_status) == (verdict, status)
    assert f"\n{verdict}: " in run_cli("check", path, *flags).stdout


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--select", "phantom"], "Did you mean phantom-commit?"),
        (["--select", "lost-update", "--ignore", "lost-update"], "every rule is switched off"),
        (["--output-format", "yaml"], "choose from"),
        (["--clock-skew", "soon"], "not a duration"),
        (["--one-run", "--run-per-file"], "contradict"),
    ],
)
def test_wrong_usage_says_what_to_do(flags, said):
    result = run_cli("check", SAMPLES / "counter-gap.jsonl", *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


def test_the_story_has_who_where_whom_and_what_to_do():
    text = " ".join(run_cli("check", SAMPLES / "phantom-commit.jsonl").stdout.split())
    assert "Branch replace read order:1042 as written by branch refund, which was discarded." in text
    assert "phantom-commit.jsonl:10 09:14:03.917 refund (refund-agent) rollback" in text
    assert "Also affected: invoice Remedy: quarantine-and-reconcile." in text
    assert "Coverage: Checked" in text


def test_thousands_of_findings_give_a_summary(tmp_path):
    events = [event for run in range(2000) for event in parse_events(PHANTOM, run=f"r{run}")]
    events += parse_events("A lock door; A rollback", run="z")
    text = run_cli("check", write_jsonl(tmp_path / "t.jsonl", events)).stdout
    assert len(text.splitlines()) < 150
    assert text.startswith("Signatures:\n  error phantom-commit in B by A on k")
    assert "2,000 findings in 2,000 runs on 1 record" in text
    assert "violations: 2,001 causes with 2 signatures (2,001 errors" in text
    assert "without releasing door" in text


def test_a_logs_text_cannot_act_on_the_terminal(tmp_path):
    hostile = "\x1b[2J[bold]{x}\u202e\nclean:"
    events = [event | {"run": hostile, "agent": hostile, "value": hostile} for event in parse_events(PHANTOM)]
    events = [event | {"key": hostile} if "key" in event else event for event in events]
    text = run_cli("check", write_jsonl(tmp_path / "t.jsonl", events)).stdout
    assert r"\x1b[2J[bold]{x}\u202e\nclean:" in text
    assert all(line.isprintable() and not line.startswith("clean:") for line in text.split("\n"))


def test_ids_hold_across_file_names_and_lines(tmp_path):
    def finding_id(name, trace, run):
        events = [event | {"run": run} for event in parse_events(trace)]
        return check_json(write_jsonl(tmp_path / name, events))[0]["findings"][0]["id"]

    later = "C read x version=0; C commit; " + PHANTOM
    assert (
        finding_id("a.jsonl", PHANTOM, "r")
        == finding_id("b.jsonl", later, "r")
        != finding_id("a.jsonl", PHANTOM, "s")
    )
    assert finding_id("a.jsonl", PHANTOM, None) == finding_id("b.jsonl", later, None)
    assert finding_id("a.jsonl", PHANTOM, None) != finding_id("a.jsonl", PHANTOM.replace("=1", "=2"), None)


def test_the_json_report_is_the_same_bytes_in_every_process():
    command = [*AUDITOR, "check", *sorted(SAMPLES.glob("*.jsonl")), "--output-format", "json"]
    first, second = (
        subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first.stdout == second.stdout
    assert (json.loads(first.stdout)["summary"]["errors"], first.stderr) == (4, b"")


def test_a_long_json_report_is_the_whole_report(tmp_path):
    events = [event for run in range(1001) for event in parse_events(PHANTOM, run=f"r{run}")]
    path = write_jsonl(tmp_path / "t.jsonl", events)
    whole = json.dumps(auditor.audit(path).to_dict(), indent=2) + "\n"
    assert run_cli("check", path, "--output-format", "json").stdout == whole


def at_terminal(command, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    main, terminal = pty.openpty()
    with subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=inherited | {"TERM": "xterm"} | environment
    ):
        os.close(terminal)
        shown = b""
        with os.fdopen(main, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode()


def test_colour_only_at_a_terminal_that_wants_it():
    command = [*AUDITOR, "check", SAMPLES / "counter-gap.jsonl"]
    assert "\x1b[1;31merror counter-gap" in at_terminal(command)
    assert "31m" not in at_terminal(command, NO_COLOR="1")
    assert b"\x1b" not in subprocess.run(command, capture_output=True).stdout


def test_progress_shows_on_long_work_at_a_terminal_only():
    impatient = "import auditor.cli as cli; cli.console._QUIET_SECONDS = -1; cli.main()"
    command = [sys.executable, "-c", impatient, "check", SAMPLES / "counter-gap.jsonl"]
    assert "auditing" in at_terminal(command)
    assert subprocess.run(command, capture_output=True).stderr == b""


def test_a_closed_pipe_changes_no_exit_status():
    command = [*AUDITOR, "check", SAMPLES / "clean-quarantine.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_closed_standard_error_changes_no_exit_status():
    command = [*AUDITOR, "check", SAMPLES / "clean-quarantine.jsonl"]
    assert subprocess.run(["sh", "-c", '"$@" 2>&-', "sh", *command], capture_output=True).returncode == 0


def test_help_imports_no_heavy_library():
    imported = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "auditor", "--help"], capture_output=True, text=True
    )
    modules = {line.rpartition("|")[2].strip() for line in imported.stderr.splitlines()}
    assert "click" in modules
    assert not modules & {"numpy", "polars", "pyarrow", "scipy", "networkx", "rich"}


def test_rules_lists_and_explains():
    assert "counter-gap" in run_cli("rules").stdout
    page = run_cli("rules", "counter-gap").stdout
    assert all(heading in page for heading in ("What", "Why", "Fix", "Fails    A increment invoice value=1"))
    shared = " ".join(run_cli("rules", "lost-update").stdout.split())
    for kind in ("agents", "checkpoints", "histories"):
        rule = all_rules(kind)["lost-update"]
        assert rule.summary in shared
        assert not rule.legal or f"Passes {' '.join(rule.legal.replace(';', ' ').split())}" in shared
    assert run_cli("rules", "nonsense").exit_code == 2
