import json
from pathlib import Path

import pytest

from auditor.core.notation import parse_events
from auditor.testing import assert_clean
from tests.support.notation import check_json, run_cli, write_jsonl
from tests.support.reporting import INCONCLUSIVE, PHANTOM, SAMPLES, WARNING_ONLY, first_finding, rendered


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def night(*runs):
    events = [event for run in runs for event in parse_events(PHANTOM, run)]
    return write_jsonl(Path("-".join(runs) + ".jsonl"), events)


def suppress(**fields):
    lines = [f"{name} = {json.dumps(text)}" for name, text in fields.items()]
    Path("auditor.toml").write_text("\n".join(["[[suppress]]", *lines]))


def test_by_id_only_new_findings_fail_and_only_those_of_runs_that_are_there_can_be_gone():
    run_cli("check", night("old", "fixed", "absent"), "--report", "base.json")
    by_id = ("--baseline", "base.json", "--baseline-match", "id")
    fixed = write_jsonl(Path("fixed.jsonl"), parse_events(PHANTOM.replace("rollback", "commit"), "fixed"))
    report, status = check_json(night("old"), fixed, *by_id)
    assert (status, report["verdict"], report["baseline"]["new"]) == (0, "clean", [])
    assert [gone["run"] for gone in report["baseline"]["gone"]] == ["fixed"]
    assert report["baseline"]["unchecked_ids"] == 1
    assert "run fixed" in rendered("markdown", "old.jsonl", fixed, *by_id)

    report, status = check_json(night("old", "new"), *by_id)
    assert (status, report["baseline"]["new"]) == (1, [first_finding(night("new"))["id"]])


@pytest.mark.parametrize(("known", "status"), [(PHANTOM, 0), ("A write k; A commit", 1)])
def test_a_baseline_to_commit_holds_no_values(known, status):
    run_cli("check", write_jsonl(Path("t.jsonl"), known), "--show-values", "--report", "a.baseline.json")
    assert "s3cret" not in Path("a.baseline.json").read_text()
    assert check_json(night("r"), "--baseline", "a.baseline.json")[1] == status


def test_a_baseline_can_be_replaced_by_the_audit_that_reads_it():
    run_cli("check", night("a"), "--report", "base.json")
    renewing = ("check", night("a", "b"), "--baseline=base.json", "--baseline-match=id", "--report=base.json")
    assert [run_cli(*renewing).exit_code for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(("old", "status"), [({}, 0), ({"severity": "warning"}, 1), ({"later": [1]}, 0)])
def test_a_baseline_needs_only_ids_but_a_warning_that_became_an_error_is_new(old, status):
    known = {"id": first_finding(night("a"))["id"], **old}
    Path("base.json").write_text(json.dumps({"format": 9, "findings": [known]}), encoding="utf-8-sig")
    assert check_json("a.jsonl", "--baseline", "base.json")[1] == status


def test_a_finding_is_not_gone_when_its_rule_is_off_or_it_is_suppressed():
    run_cli("check", night("a"), "--report", "base.json")
    report, _ = check_json("a.jsonl", "--baseline", "base.json", "--ignore", "phantom-commit")
    assert report["baseline"]["gone"] == []
    suppress(run="a", reason="accepted")
    assert check_json("a.jsonl", "--baseline", "base.json")[0]["baseline"]["gone"] == []


@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"runs": []}', b"\xff\xfe{\x00", b"[" * 100_000])
def test_a_baseline_that_is_no_report_is_refused(content):
    if content is not None:
        Path("base.json").write_bytes(content)
    result = run_cli("check", night("a"), "--baseline", "base.json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "base.json: the baseline" in result.stderr


def test_a_suppression_must_match_in_every_field_and_its_reason_is_shown():
    suppress(rule="phantom-commit", run="canary-*", key="k", reason="planted on purpose")
    report, status = check_json(night("canary-1", "real"))
    assert (status, [finding["run"] for finding in report["findings"]]) == (1, ["real"])
    assert [each["finding"]["run"] for each in report["suppressed"]] == ["canary-1"]
    assert check_json(night("canary-1"))[1] == 0
    for report_format in ("text", "sarif", "junit", "markdown"):
        assert "planted on purpose" in rendered(report_format, "canary-1.jsonl")


def test_findings_whose_leader_is_suppressed_get_a_new_one():
    path = write_jsonl(Path("t.jsonl"), "A write k; B read k; C read k; D read k; A rollback; B commit")
    suppress(branch="B", reason="accepted")
    first, second = check_json(path)[0]["findings"]
    assert first["cause"] == second["cause"] == first["id"]


@pytest.mark.parametrize(
    "fields", [{"rule": "phantom-commit"}, {"key": "k", "reason": " "}, {"reason": "all"}]
)
def test_a_suppression_needs_a_reason_and_a_target(fields):
    suppress(**fields)
    assert run_cli("check", night("a")).exit_code == 2


def test_assert_clean_returns_the_report_of_a_clean_trace():
    assert assert_clean(SAMPLES / "clean-quarantine.jsonl").summary.runs == 1
    assert assert_clean(parse_events(WARNING_ONLY)).summary.warnings == 1


@pytest.mark.parametrize("variable", ["CI", "TF_BUILD"])
@pytest.mark.parametrize(
    ("logs", "value"), [("phantom-commit.jsonl", "refunded"), ("coding-agents", "Raise the tax")]
)
def test_a_jobs_log_gets_no_value_unless_asked(monkeypatch, variable, logs, value):
    def failure(**settings):
        with pytest.raises(AssertionError, match="violations") as raised:
            assert_clean(SAMPLES / logs, **settings)
        return str(raised.value)

    assert value in run_cli("check", SAMPLES / logs).stdout and value in failure()
    monkeypatch.setenv(variable, "true")
    assert value not in run_cli("check", SAMPLES / logs).stdout + failure()
    assert value in run_cli("check", SAMPLES / logs, "--show-values").stdout
    assert value in failure(show_values=True)


def test_assert_clean_fails_with_the_story():
    with pytest.raises(AssertionError) as failure:
        assert_clean(night("a"))
    assert all(
        part in str(failure.value) for part in ("phantom-commit", "a.jsonl:2", "quarantine-and-reconcile")
    )


@pytest.mark.parametrize(
    ("events", "settings", "told"),
    [
        (parse_events(INCONCLUSIVE), {}, "inconclusive"),
        (parse_events("A write k; A rolback"), {}, "rolback"),
        (parse_events(WARNING_ONLY), {"fail_on": "warning"}, "unfinished-branch"),
    ],
)
def test_assert_clean_fails_on_anything_but_clean(events, settings, told):
    with pytest.raises(AssertionError, match=told):
        assert_clean(events, **settings)
