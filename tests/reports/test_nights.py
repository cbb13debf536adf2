"""Nightly audits of a shop whose runs, branches and records have fresh ids every night."""

import json
import re
from pathlib import Path
from random import Random
from uuid import UUID

import msgspec
import pytest

from auditor.core.notation import parse_events
from auditor.core.report import Report
from tests.support.notation import check_json, run_cli, write_jsonl
from tests.support.reporting import HOSTILE, hostile_events, rendered

CORRECT = (
    "{restock} read stock/{n} version=1; {restock} write stock/{n} version=2; {restock} commit; "
    "{checkout} read stock/{n} version=2; {checkout} write stock/{n} version=3; {checkout} commit; "
    "{refund} write order:{id} version=1; {refund} rollback"
)
LOST_UPDATE = (
    "{restock} read stock/{n} version=1; {checkout} read stock/{n} version=1; "
    "{restock} write stock/{n} version=2; {restock} commit; "
    "{checkout} write stock/{n} version=3; {checkout} commit"
)
PHANTOM = (
    "{refund} write order:{id} version=1; {checkout} read order:{id} version=1; "
    "{refund} rollback; {checkout} commit"
)
RIVALS = {"restock": "checkout", "checkout": "restock"}
OLD_BUG = "lost-update in checkout, restock on stock/*"
NEW_BUG = "phantom-commit in checkout by refund on order:*"
RELEASED = Path(__file__).with_name("released")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def night(day, lost=0, phantoms=0, runs=20):
    random, events = Random(day), []
    stories = [LOST_UPDATE] * lost + [PHANTOM] * phantoms
    for number, story in enumerate(stories + [CORRECT] * (runs - len(stories))):
        if story is LOST_UPDATE and day % 2 == 0:  # Chance decides who overwrites whom.
            story = re.sub("restock|checkout", lambda name: RIVALS[name[0]], story)
        text = story.format(
            restock=f"restock@{random.getrandbits(24):06x}",
            checkout=f"checkout-{random.getrandbits(32):08x}{random.choice(['', '-attempt-2'])}",
            refund=f"refund_{random.randrange(1000)}",
            n=f"{random.choice(['apple', 'sku-', 'B07'])}{day}x{number}",
            id=UUID(int=random.getrandbits(128)),
        )
        for event in parse_events(text, f"{random.getrandbits(64):016x}"):
            events.append(event | {"ts": f"2026-03-{day:02}T01:{number:02}:{event['seq']:02}Z"})
    return write_jsonl(Path(f"day{day}.jsonl"), events)


def signatures(report):
    return {signature["name"]: signature for signature in report["signatures"]}


def trend(*reports):
    result = json.loads(run_cli("trend", *reports, "--output-format", "json").stdout)
    return result["nights"], {series["signature"]: series for series in result["signatures"]}


@pytest.mark.parametrize("baseline", ["b.json", "b.baseline.json"])
def test_a_known_bug_passes_a_new_one_fails_and_the_trend_rises(baseline):
    assert run_cli("check", night(1, lost=2), "--report", baseline, "--report", "1.json").exit_code == 1

    second = run_cli("check", night(2, lost=4), "--baseline", baseline, "--report", "2.json")
    assert second.exit_code == 0
    report = json.loads(Path("2.json").read_text())
    assert (report["baseline"]["new"], report["baseline"]["gone"]) == ([], [])
    known = signatures(report)[OLD_BUG]
    assert [known[field] for field in ("status", "findings", "before", "runs", "records")] == [
        "known",
        4,
        2,
        4,
        4,
    ]
    assert "4 findings (was 2) in 4 runs on 4 records, from 2026-03-02 01:00:0" in second.stdout

    third = run_cli("check", night(3, lost=8, phantoms=1), "--baseline", baseline, "--report", "3.json")
    assert third.exit_code == 1
    assert third.stdout.startswith(f"Signatures:\n  new error {NEW_BUG}")
    assert "1 new signature and 0 gone" in " ".join(third.stdout.split())
    assert len(json.loads(Path("3.json").read_text())["baseline"]["new"]) == 1

    nights, series = trend("3.json", "1.json", "2.json")
    assert [(each["label"], each["runs"]) for each in nights] == [(f"2026-03-0{day}", 20) for day in "123"]
    assert (series[OLD_BUG]["rates"], series[OLD_BUG]["direction"]) == ([10, 20, 40], "rising")
    assert (series[NEW_BUG]["findings"], series[NEW_BUG]["direction"]) == ([0, 0, 1], "new")
    table = run_cli("trend", "1.json", "2.json", "3.json", "--report", "trend.html").stdout
    assert f"{OLD_BUG}  rising" in table
    assert "▃▅█ 10 (2) 20 (4) 40 (8)" in " ".join(table.split())
    chart = Path("trend.html").read_text().split(f"<h2>{OLD_BUG}")[1].split("</svg>")[0]
    assert re.findall(r'class="bar"[^>]* height="(\d+)', chart) == ["21", "42", "84"]


def test_a_fixed_bug_is_gone():
    run_cli("check", night(1, phantoms=1), "--report", "b.json")
    report, status = check_json(night(2), "--baseline", "b.json")
    assert (status, [gone["signature"] for gone in report["baseline"]["gone"]]) == (0, [NEW_BUG])
    assert f"gone {NEW_BUG}" in rendered("text", "day2.jsonl", "--baseline", "b.json")


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        (lambda text: text, ["--ignore", "phantom-commit"]),
        (lambda text: text, ["--since", "2027-01-01"]),
        (lambda text: "", []),
        (lambda text: text + '{"run": "cut', []),
        (lambda text: text.replace("refund", "audit"), []),
        (lambda text: text.replace("order:", "note:"), []),
        (lambda text: text.replace("rollback", "commit"), []),
    ],
    ids=["rule off", "no run chosen", "empty", "invalid", "role absent", "keys absent", "no rollback logged"],
)
def test_what_could_not_be_checked_is_not_gone_and_stays_known(change, flags):
    run_cli("check", night(1, phantoms=1), "--report", "b.baseline.json", "--report", "1.json")
    log = night(2)
    log.write_text(change(log.read_text()))
    renewing = ("--baseline", "b.baseline.json", "--report", "b.baseline.json")
    report, _ = check_json(log, *renewing, *flags, "--report", "2.json")
    assert report["baseline"]["gone"] == []
    assert [each["name"] for each in report["baseline"]["unchecked"]] == [NEW_BUG]
    assert trend("1.json", "2.json")[1][NEW_BUG]["rates"] == [5, None]
    assert check_json(night(3, phantoms=2), *renewing)[1] == 0


def test_a_suppression_matches_a_signature_exactly_and_the_trend_still_counts_it():
    log = night(1, phantoms=3)
    for signature, status in ((NEW_BUG.replace("refund", "*"), 1), (NEW_BUG, 0)):
        Path("auditor.toml").write_text(f'[[suppress]]\nsignature = "{signature}"\nreason = "accepted"')
        assert run_cli("check", log, "--report", "1.json").exit_code == status
    assert trend("1.json")[1][NEW_BUG]["findings"] == [3]


@pytest.mark.parametrize(
    ("flags", "days"),
    [
        (["--since", "2026-03-02"], [2, 3]),
        (["--until", "2026-03-02"], [1]),
        (["--since", "2026-03-02T01:30+01:00", "--until", "2026-03-03 01:00"], [2]),
        (["--since", "99999w"], [1, 2, 3]),
    ],
)
def test_since_and_until_choose_the_runs(flags, days):
    report, status = check_json(*(night(day, phantoms=day) for day in (1, 2, 3)), *flags)
    assert (status, report["summary"]["runs"], len(report["findings"])) == (1, 20 * len(days), sum(days))
    assert {each["run"] for each in report["suspects"]} == {each["run"] for each in report["findings"]}


def stamped(text, run, day):
    events = parse_events(text, run)
    return [each | {"ts": f"2026-03-0{day}T01:00:0{each['seq']}Z", "auditor_shared": True} for each in events]


def test_an_earlier_night_is_context_for_a_fault_that_tonight_completes():
    loser = stamped("A write k version=1; A rollback", "yesterday", 1)
    log = write_jsonl(Path("t.jsonl"), loser + stamped("B read k version=1; B commit", "today", 2))
    report, status = check_json(log, "--since", "2026-03-02")
    assert (status, report["summary"]["runs"], report["findings"][0]["run"]) == (1, 1, "today")
    assert "A in run yesterday" in rendered("text", log, "--since", "2026-03-02")
    assert check_json(log, "--until", "2026-03-02")[0]["findings"] == []


@pytest.mark.parametrize("flags", [[], ["--memory-limit", "20KB"]])
def test_only_the_chosen_runs_can_be_too_idle_to_prove_anything(flags):
    idle = [{"run": f"ping-{n}", "branch": "A", "op": "spawn", "ts": "2026-03-01T01:00Z"} for n in range(30)]
    logs = (write_jsonl(Path("idle.jsonl"), idle), night(2), *flags)
    assert [check_json(*logs, flag, "2026-03-02")[1] for flag in ("--since", "--until")] == [0, 3]


@pytest.mark.parametrize(("key", "status"), [("other", 0), ("k", 3)])
def test_a_gap_in_an_earlier_night_counts_only_if_it_shares_a_key(key, status):
    unfinished = f"A write {key} version=1; B read {key} version=1; B commit"
    events = stamped("Z write z version=1; Z commit", "first", 1) + stamped(unfinished, "yesterday", 2)
    log = write_jsonl(Path("t.jsonl"), events + stamped("C read k version=0; C commit", "today", 3))
    assert check_json(log)[1] == 3
    assert check_json(log, "--since", "2026-03-03")[1] == status


def test_a_run_that_crosses_the_edge_or_has_no_times_is_reported():
    log = night(1, phantoms=1, runs=1)
    assert [check_json(log, flag, "2026-03-01T01:00:03")[1] for flag in ("--since", "--until")] == [1, 1]
    untimed = write_jsonl(Path("t.jsonl"), "A write k version=1; B read k version=1; A rollback; B commit")
    assert check_json(log, untimed, "--since", "2027-01-01")[0]["summary"]["errors"] == 1


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        (["--since", "2027-01-01"], 3, "No run falls within"),
        (["--since", "last night"], 2, "is not a time"),
        (["--since", "2026-03-02", "--until", "2026-03-01"], 2, "is not before"),
    ],
)
def test_times_that_choose_nothing_are_never_clean(flags, status, said):
    result = run_cli("check", night(1, phantoms=1), *flags)
    assert result.exit_code == status
    assert said in result.output


@pytest.mark.parametrize("name", ["report.json", "audit.baseline.json"])
def test_files_of_the_first_release_are_baselines_by_id_and_open_in_a_trend(name):
    report, status = check_json(RELEASED / "log.jsonl", "--baseline", RELEASED / name, "--report", "now.json")
    assert (status, report["baseline"]["match"], len(report["baseline"]["known"])) == (0, "id", 4)
    assert check_json(night(2, phantoms=1), "--baseline", RELEASED / name)[0]["baseline"]["gone"] == []
    _, series = trend(RELEASED / name, "now.json")
    assert sum(each["findings"][0] or 0 for each in series.values()) == 4
    assert name != "report.json" or all(each["findings"] == [1, 1] for each in series.values())
    assert series[NEW_BUG]["findings"] == [1 if name == "report.json" else None, 1]


@pytest.mark.parametrize("content", ["", "[]", '{"verdict": "clean", "findings": [1]}'])
def test_a_trend_refuses_what_is_no_report(content):
    Path("a.json").write_text(content)
    result = run_cli("trend", "a.json")
    assert (result.exit_code, result.stdout, result.stderr[:14]) == (2, "", "error: a.json:")


def test_a_report_of_the_first_release_is_still_a_report():
    assert msgspec.json.decode((RELEASED / "report.json").read_bytes(), type=Report).summary.errors == 4
    assert check_json(night(1))[0]["signatures"] == []


def test_a_trend_replaces_only_a_trend():
    for day in (1, 2):
        run_cli("check", night(day, lost=day), "--report", f"{day}.json", "--report", "audit.html")
    assert run_cli("trend", "--report", "1.json", "2.json").exit_code == 2
    assert run_cli("trend", "1.json", "--report", "audit.html").exit_code == 2
    assert [run_cli("trend", "1.json", "-o", "t.html", "-o", "t.json").exit_code for _ in "12"] == [0, 0]
    assert run_cli("check", "day1.jsonl", "--report", "t.html").exit_code == 2


@pytest.mark.parametrize("text", HOSTILE[:4])
def test_a_logs_text_stays_text_in_a_trend(text):
    run_cli("check", write_jsonl(Path("t.jsonl"), hostile_events(text)), "--report", "1.json")
    table = run_cli("trend", "1.json", "--report", "t.html").stdout
    assert table.replace("\n", "").isprintable()
    assert not re.search("<(script|img|!--)", Path("t.html").read_text())
