"""How findings are told: folded under their causes, across runs, and in each kind's own words."""

import json
import re

import pytest
from msgspec.structs import replace

import auditor
from auditor.core.notation import parse_events
from auditor.engine.kinds import all_rules
from auditor.reports.formats import Context, all_formats
from tests.support.notation import check_json, run_cli, write_jsonl
from tests.support.reporting import PHANTOM, rendered

LOST_UPDATE = (
    "A read k version=1; B read k version=1; A write k version=2; A commit; B write k version=3; B commit"
)
POSSIBLE = PHANTOM.replace("B read k", "B read k auditor_certainty=possible")
TOLD = ["text", "markdown", "junit", "sarif"]


def told(report, report_format):
    text = all_formats()[report_format].render(report, Context())
    return " ".join(text.replace("\\", "").split())


@pytest.mark.parametrize("report_format", ["text", "markdown"])
def test_one_fault_is_one_story(report_format):
    report = auditor.audit(parse_events(LOST_UPDATE))
    root, *consequences = sorted(report.findings, key=lambda each: each.id != each.cause)
    text = told(report, report_format)
    assert "1 cause (3 errors and 0 warnings)" in text
    assert (text.count("Remedy:"), text.lower().count("leads to")) == (1, 2)
    assert all(text.index(root.message) < text.index(each.message) for each in consequences)


def test_a_consequence_is_folded_under_a_root_in_another_run():
    report = auditor.audit(parse_events(PHANTOM, "a") + parse_events(PHANTOM, "b"))
    first, second = report.findings
    findings, summary = [replace(first, cause=second.id), second], replace(report.summary, causes=1)
    text = told(replace(report, findings=findings, summary=summary), "text")
    assert re.search(f"{second.id}.* leads to .*{first.id}", text.split("Remedy:")[0])


@pytest.mark.parametrize(("files", "stories"), [(2, 2), (9, 1)])
def test_equal_files_are_causes_of_their_own(tmp_path, files, stories):
    events = [event | {"run": None} for event in parse_events(LOST_UPDATE)]
    logs = [write_jsonl(tmp_path / f"log{number}.jsonl", events) for number in range(files)]
    *told_of, _ = told(auditor.audit(logs, runs="run-per-file"), "text").split("Remedy:")
    runs = [re.findall(r"run (log\d)", story) for story in told_of]
    assert runs == [[f"log{number}"] * 3 for number in range(stories)]


@pytest.mark.parametrize("report_format", TOLD)
def test_an_event_shows_its_time_and_its_run_where_that_is_another(report_format):
    events = [event | {"ts": f"2026-03-02T09:00:0{event['seq']}.25Z"} for event in parse_events(PHANTOM)]
    report = auditor.audit(events)
    (finding,) = report.findings
    evidence = [replace(each, run="earlier") if each.branch == "A" else each for each in finding.evidence]
    text = told(replace(report, findings=[replace(finding, evidence=evidence)]), report_format)
    assert re.search(r"09:00:01.250Z? (\| )?A in run earlier", text)
    assert re.search(r"09:00:02.250Z? (\| )?B (\| )?read", text)


@pytest.mark.parametrize("report_format", TOLD)
def test_an_undecided_finding_is_given_as_the_reason(report_format):
    report = auditor.audit(parse_events(POSSIBLE))
    assert report.verdict == "inconclusive"
    reason = "Undecided: phantom-commit in B by A on k (1 possible error)"
    if report_format == "text":
        reason = "inconclusive: The log can't settle 1 possible error (phantom-commit)"
    assert reason in told(report, report_format)


def test_an_undecided_finding_that_is_known_or_suppressed_is_no_reason_until_it_is_proven(tmp_path):
    log, baseline = write_jsonl(tmp_path / "t.jsonl", POSSIBLE), tmp_path / "b.json"
    assert run_cli("check", log, "--report", baseline).exit_code == 3
    assert "\nclean: 1 cause" in rendered("text", log, "--baseline", baseline)
    assert auditor.audit(log, suppress=[{"key": "k", "reason": "accepted"}]).verdict == "clean"
    assert check_json(write_jsonl(log, PHANTOM), "--baseline", baseline)[1] == 1


@pytest.mark.parametrize("report_format", TOLD)
def test_a_history_is_told_in_its_own_words(report_format):
    rule = all_rules("histories")["phantom-commit"]
    text = told(auditor.audit(parse_events(rule.example)), report_format)
    assert "history r, transaction T2" in text
    assert rule.fix in text
    assert all_rules("agents")["phantom-commit"].fix not in text


def test_sarif_and_junit_name_the_root_of_a_consequence():
    report = auditor.audit(parse_events(LOST_UPDATE))
    root = report.findings[0].cause
    assert told(report, "junit").count(f"Follows from finding {root}") == 2
    results = json.loads(all_formats()["sarif"].render(report, Context()))["runs"][0]["results"]
    assert [result["properties"]["cause"] for result in results] == [root] * 3
