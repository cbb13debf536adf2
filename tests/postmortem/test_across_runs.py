"""Findings whose events lie in several runs, each with a branch `main` and positions from 0."""

import json
import re

import pytest

import auditor
from auditor.core.notation import parse_events
from tests.support.browser import html_data
from tests.support.notation import check_json, run_cli, write_jsonl
from tests.support.reporting import rendered
from tests.support.wild import wild_fleet

NIGHTS = """
    a read customer/42 version=0; b read customer/42 version=0; a write customer/42 version=1; a commit
    b write customer/42 version=2; b commit

    c read customer/42 version=2; c write invoice/7 version=1; c commit

    d read invoice/7 version=1; d write ledger/1 version=1; d commit; e write ledger/2 version=1; e commit
"""
PHANTOM = """
    a write k version=1; b read k version=1; a rollback; b write x version=1; b commit
    c read x version=1; c commit
"""
WRITE_SKEW = (
    "a read x version=0; b read y version=0; a write y version=1; b write x version=1; a commit; b commit"
)
SEARCHES = (
    "a scan SECRET/ value=[]; b scan SECRET/ value=[]; a write SECRET/1; b write SECRET/2; a commit; b commit"
)


def requests(story, day=1):
    """Each branch of the story as a run of its own."""
    return [
        event
        | {
            "run": event["branch"],
            "branch": "main",
            "seq": None,
            "ts": f"2026-01-{day:02}T00:00:{second:02}Z",
        }
        for second, event in enumerate(parse_events(story))
    ]


@pytest.fixture
def logs(tmp_path):
    """The arguments that name a log of these stories, a day each, on keys that are declared shared."""

    def write(*stories, settings="shared = true"):
        (tmp_path / "logs").mkdir()
        for day, story in enumerate(stories, 1):
            write_jsonl(tmp_path / "logs" / f"{day}.jsonl", requests(story, day))
        (tmp_path / "settings.toml").write_text(f'[keys."*"]\n{settings}\n')
        return tmp_path / "logs", "--config", tmp_path / "settings.toml"

    return write


def finding(arguments, rule):
    return next(each for each in check_json(*arguments)[0]["findings"] if each["rule"] == rule)


def output(*arguments):
    result = run_cli(*arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_a_record_is_followed_across_runs_and_days(logs):
    arguments = logs(*NIGHTS.split("\n\n"))
    text = output("explain", *arguments, "--key", "customer/42")
    assert re.findall(
        r"^Version (\d), by main, in run (\w)(: TAINTED by lost-update)?", text, re.MULTILINE
    ) == [
        ("1", "a", ""),
        ("2", "b", ": TAINTED by lost-update"),
    ]
    listed = json.loads(output("explain", *arguments, "--key", "customer/42", "--format", "json"))
    assert [(each["key"], each["run"], each["time"][:10]) for each in listed["records_to_repair"]] == [
        ("customer/42", "b", "2026-01-01"),
        ("invoice/7", "c", "2026-01-02"),
        ("ledger/1", "d", "2026-01-03"),
    ]


def test_a_record_that_may_be_shared_is_followed_as_if_it_were(logs):
    arguments = logs(
        "a read k; b read k; a write k; a commit; b write k; b commit; c read k; c write x; c commit",
        settings="",
    )
    assert finding(arguments, "lost-update")["undecided"]
    text = output("explain", *arguments, "--key", "k")
    assert "doesn't settle whether" in text
    assert "possibly TAINTED" in text
    assert "write x" in text.split("To repair")[1]


def test_a_finding_is_explained_to_its_last_suspect(logs):
    arguments = logs(PHANTOM)
    found = finding(arguments, "phantom-commit")
    text = output("explain", *arguments, "--finding", found["id"])
    assert text == output("explain", *arguments, "--finding", found["id"], "--run", "a")
    assert "Suspects\n  main and main (run c)\n" in text
    assert found["id"] in output("explain", *arguments, "--run", "a")
    assert found["id"] not in output("explain", *arguments, "--run", "c")
    assert "from main (run a) (discarded)" in output("explain", *arguments, "--run", "b", "--branch", "main")


def test_the_graph_keeps_runs_apart(logs):
    path, _, config = arguments = logs(PHANTOM)
    graph = auditor.causal_graph(path, config, finding=finding(arguments, "phantom-commit")["id"])
    own = {node: event["position"] for node, event in graph.nodes.items() if event["run"] == "b"}
    assert own == {0: 0, 1: 1, 2: 2}
    reads = [ends for *ends, kind in graph.edges(data="kind") if kind == "read"]
    assert sorted([graph.nodes[node]["run"] for node in ends] for ends in reads) == [["a", "b"], ["b", "c"]]
    assert list(auditor.causal_graph(path, config, run="c")) == [0, 1]
    assert output("graph", *arguments, "--finding", graph.graph["finding"]).count("subgraph") == 3


def test_the_timeline_has_a_lane_for_each_run(logs):
    (entry,) = html_data(rendered("html", *logs(WRITE_SKEW)))["findings"]
    scene = entry["scene"]
    assert [lane["run"] for lane in scene["lanes"]] == ["a", "b"]
    ends = [
        [scene["events"][arrow[end]]["line"] for end in ("source", "target")] for arrow in scene["arrows"]
    ]
    assert sorted(ends) == [[1, 4], [2, 3]]


@pytest.mark.parametrize("flags", [[], ["--redact"]], ids=["plain", "redacted"])
@pytest.mark.parametrize(
    ("story", "rule", "settings"),
    [
        (PHANTOM, "phantom-commit", ""),
        (WRITE_SKEW, "non-serializable", ""),
        (SEARCHES, "non-serializable", 'visible = "on-commit"'),
        ("a write k; b read k; a rollback; b commit", "phantom-commit", 'visible = "at-once"'),
        ("a write k; a rollback; b read k; b commit", "uncompensated-effect", 'undo = "explicit"'),
    ],
)
def test_a_shrunk_trace_needs_no_settings(logs, tmp_path, story, rule, settings, flags):
    arguments = logs(story, settings=f"shared = true\n{settings}")
    found = finding(arguments, rule)
    small = tmp_path / "small.jsonl"
    output("shrink", *arguments, "--finding", found["id"], *flags, "-o", small)
    again = finding([small], rule)
    assert again["severity"] == "error"
    assert len({each["run"] for each in again["evidence"]}) == len(
        {each["run"] for each in found["evidence"]}
    )
    assert "SECRET" not in small.read_text() if flags else again["id"] == found["id"]


@pytest.mark.parametrize("seed", [3, 6, 7])
def test_random_fleets_can_be_told_drawn_and_shrunk(tmp_path, seed):
    path, small = write_jsonl(tmp_path / "t.jsonl", wild_fleet(seed)), tmp_path / "small.jsonl"
    errors = [each for each in html_data(rendered("html", path))["findings"] if each["severity"] == "error"]
    assert errors
    for found in {each["rule"]: each for each in reversed(errors)}.values():
        assert found["id"] in output("explain", path, "--run", found["run"])
        if found["branch"]:
            assert "What it read" in output(
                "explain", path, "--run", found["run"], "--branch", found["branch"]
            )
        graph = auditor.causal_graph(path, finding=found["id"])
        marked = {event["line"] for event in graph.nodes.values() if event.get("role") == "evidence"}
        assert marked == {event["line"] for event in found["evidence"]}
        output("shrink", path, "--finding", found["id"], "-o", small)
        assert finding([small], found["rule"])["severity"] == "error"


def test_a_key_whose_runs_do_not_fit_together_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("auditor.config.memory._ALWAYS_ALLOWED", 1000)
    story = "A write plan version=1 auditor_shared=false; A commit"
    log = write_jsonl(
        tmp_path / "t.jsonl", [each for run in range(50) for each in parse_events(story, f"r{run}")]
    )
    command = ("explain", log, "--key", "plan", "--memory-limit")
    refused = run_cli(*command, "1MB")
    assert (refused.exit_code, "50 runs that have this key don't fit" in refused.stderr) == (2, True)
    assert run_cli(*command, "1MB", "--run", "r7").exit_code == 0
    assert "plan in 50 runs" in run_cli(*command, re.search(r"over (\d+MB)", refused.stderr)[1]).stdout


@pytest.mark.parametrize(
    "command",
    [("explain", "--key", "k"), ("explain", "--run", "r7"), ("explain", "--finding", "0"), ("advise",)],
    ids=" ".join,
)
def test_runs_that_are_too_large_together_are_never_passed_over_in_silence(tmp_path, command):
    runs = [
        parse_events(f"A write k version={run + 1} auditor_shared=true; A commit", f"r{run}")
        for run in range(400)
    ]
    runs.append(parse_events("A write k store=other; A commit", "alone"))
    log = write_jsonl(tmp_path / "t.jsonl", [event for run in runs for event in run])
    result = run_cli(*command, log, "--memory-limit", "100kB")
    assert (result.exit_code, "Raise --memory-limit" in result.stderr) == (2, True)
