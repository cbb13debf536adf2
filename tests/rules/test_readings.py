"""A log that can be read in several ways convicts only if every reading does."""

import pytest

import auditor
from auditor.core.notation import parse_events
from tests.support.long_logs import long_log
from tests.support.notation import check_json, write_jsonl

RACE = "A read k version=0; B write k version=1; B commit"
LOST = "A read k {}; B read k {}; A write k {}; A commit; B write k {}; B commit"


def audit(trace, **keys):
    return auditor.audit(parse_events(trace), keys={"*": keys})


def told(report):
    return {(finding.rule, finding.certainty) for finding in report.findings}


@pytest.mark.parametrize(
    ("trace", "verdict"),
    [
        (f"{RACE}; A read k version=1; A write k version=2; A commit", "clean"),
        (f"{RACE}; A read k version=1 refresh=false; A write k version=2; A commit", "violations"),
        (f"{RACE}; A read k version=1; A commit", "violations"),
        (f"{RACE}; A select; A read k version=1; A write k version=2; A commit", "violations"),
        (f"{RACE}; A call pay; A read k version=1; A write k version=2; A commit", "violations"),
        (f"{RACE}; A call pay idempotent=true; A read k version=1; A write k version=2; A commit", "clean"),
        (
            "A read k version=0; A call llm; B write k version=1; B commit; A read k version=1 "
            "refresh=true; A commit",
            "clean",
        ),
    ],
)
def test_a_retry_is_not_a_stale_read(trace, verdict):
    assert audit(trace).verdict == verdict


def test_a_read_that_fits_a_loser_and_a_legal_source_is_possible_until_declared():
    trace = "S write k value=paid; S commit; L write k value=paid; W read k value=paid; L rollback; W commit"
    report = audit(trace)
    assert (report.verdict, told(report)) == ("inconclusive", {("phantom-commit", "possible")})
    assert '[keys."k"] visible = "at-once"' in report.findings[0].message
    assert [audit(trace, visible=each).verdict for each in ("at-once", "on-commit")] == [
        "violations",
        "clean",
    ]


def test_what_reads_show_elsewhere_settles_it():
    doubtful = (
        "S write k/1 value=paid; S commit; L write k/1 value=paid; W read k/1 value=paid; L "
        "rollback; W commit"
    )
    shown = (
        "P write k/2 value=old; P commit; Q write k/2 value=new; R read k/2 value={}; R rollback; Q commit"
    )
    assert [audit(f"{shown.format(each)}; {doubtful}").verdict for each in ("old", "new")] == [
        "clean",
        "violations",
    ]


def test_a_write_that_leaks_from_a_store_with_buffers_is_found():
    buffered = (
        "P write k/2 value=old; P commit; Q write k/2 value=new; R read k/2 value=old; R commit; Q commit"
    )
    leak = "L write k/1 value=draft-of-order-17; W read k/1 value=draft-of-order-17; L rollback; W commit"
    assert told(audit(f"{buffered}; {leak}")) == {("phantom-commit", "inferred")}


@pytest.mark.parametrize(
    "states",
    [
        ("version=1 value=0", "version=1 value=0", "version=1 value=1", "version=1 value=2"),
        ("version=7 value=0", "version=7 value=0", "value=1", "value=2"),
        ("value=10", 'value="10"', "value=11.0", "value=12"),
    ],
)
def test_a_lost_update_shows_through_odd_versions_and_spellings(states):
    assert ("lost-update", "inferred") in told(audit(LOST.format(*states)))


@pytest.mark.parametrize(
    "trace",
    [
        "A write k; A commit; B read k value=5; B write k value=6; B commit",
        'A write k value=10; A commit; B read k value="10.0"; B write k value=11; B commit',
        "A write k value=5; A commit; B read k version=8 value=5; B write k value=6; B commit",
        "B read k version=1 value=a; B commit; L write k version=1 value=b; L rollback; C read k "
        "version=0; C commit",
        "A read k version=e1; A write k version=e2; A commit; B read k version=e9; B write k "
        "version=e10; B commit",
        "A write k version=1; A commit; B delete k version=2; B commit; C read k absent=true; C "
        "write k version=1; "
        "C commit; D read k version=1; D write k version=2; D commit",
        "A write k value=1 auditor_expires=true; A commit; B read k absent=true; B write k value=2; B commit",
    ],
)
def test_a_serial_run_is_clean_however_its_reads_are_logged(trace):
    assert audit(trace).findings == []


def test_an_orchestrator_that_acts_after_reading_a_loser_leaves_the_verdict_open():
    trace = "A spawn root; A write k version=1; root read k version=1; A rollback; {}root commit"
    assert [audit(trace.format(each)).verdict for each in ("", "root call pay; ")] == [
        "clean",
        "inconclusive",
    ]


def test_a_worker_with_one_commit_for_many_steps_is_told_to_log_each():
    steps = (
        "A read task/1 version=0; B read task/1 version=0; B write task/1 version=1; B commit; {}"
        "A read task/2 version=0; A write task/2 version=1; A commit"
    )
    report = audit(steps.format(""))
    assert (report.verdict, told(report)) == ("inconclusive", {("soft-read-rebinding", "possible")})
    assert "log a `commit` after each step" in report.findings[0].message
    assert audit(steps.format("A rollback; ")).verdict == "clean"


def test_write_skew_is_no_such_worker():
    skew = (
        "A read d/1 version=0; A read d/2 version=0; B read d/2 version=0; B read d/1 version=0; "
        "B write d/1 version=1"
    )
    assert audit(f"{skew}; B commit; A write d/2 version=1; A commit").verdict == "violations"


def on_hosts(folder, trace, times, **fields):
    """A file for each branch, with the events in the order given and the times given."""
    events = [
        event | {"seq": None, "ts": 1_800_000_000 + at}
        for event, at in zip(parse_events(trace), times, strict=True)
    ]
    events = [
        event | {name: cells[place] for name, cells in fields.items()} for place, event in enumerate(events)
    ]
    for branch in {event["branch"] for event in events}:
        write_jsonl(folder / f"{branch}.jsonl", [event for event in events if event["branch"] == branch])
    return check_json(folder)


@pytest.mark.parametrize("times", [(0, 0, 0, 0, 0), (1, 5, 6, 2, 3), (1, 2, 0, 3, 4)])
def test_a_merge_follows_its_source_whatever_the_clocks_say(tmp_path, times):
    report, status = on_hosts(
        tmp_path, "w spawn root; w write k version=1; w commit; root merge w; root commit", times
    )
    assert (report["findings"], status) == ([], 0)


def test_each_process_may_count_its_own_seq(tmp_path):
    trace = f"{RACE}; A commit"
    assert on_hosts(tmp_path, trace, (1, 2, 3, 4), seq=(101, 5001, 5002, 102))[1] == 1
    assert on_hosts(tmp_path, trace, (1, 3, 4, 2), seq=(5001, 101, 102, 5002))[1] == 0


def test_a_clock_that_was_set_back_doesnt_end_a_branch_before_its_work(tmp_path):
    report, status = on_hosts(tmp_path, "A read k version=0; A write k version=1; A commit", (5, 6, 4))
    assert (report["findings"], status) == ([], 0)


def test_a_quick_worker_may_log_the_same_line_twice_in_one_second(tmp_path):
    trace = "A write x version=1; A commit; A write y version=1; A commit"
    report, status = on_hosts(tmp_path, trace, (0, 0, 0, 0))
    assert (report["summary"]["events"], status) == (4, 0)


def test_a_merged_branch_lasts_as_long_as_its_winner():
    trace = "X spawn root; X merge helper; Y spawn root; root merge Y; root commit; root merge X; root commit"
    assert auditor.audit(parse_events(trace), isolation="strict-serializable").findings == []


@pytest.mark.parametrize("guard", ["", "L lock k/1; L release k/1; "])
def test_a_lock_named_like_its_record_doesnt_hide_that_the_record_was_there(guard):
    trace = (
        guard + 'L read k/1 version=0; L write k/1 version=1; W scan k/ value=["k/1"]; L rollback; W commit'
    )
    assert told(audit(trace)) == {("phantom-commit", "possible")}


@pytest.mark.parametrize("seed", range(3))
def test_the_rules_that_arent_asked_again_about_looks_would_answer_the_same(monkeypatch, seed):
    events = [each for each in long_log("busy", seed, 40) if each["op"] not in ("select", "merge")]
    report = auditor.audit(events)
    monkeypatch.setattr("auditor.engine.readings._worth_asking", lambda doubt, other, drafts, rules: rules)
    assert any("only looked" in finding.message for finding in report.findings)
    assert auditor.audit(events) == report
