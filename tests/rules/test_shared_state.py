"""Runs that share a store, or only seem to."""

import random

import pytest

import auditor
from auditor.core.notation import parse_events
from tests.support.notation import write_jsonl
from tests.support.wild import wild_run

SHARED = {"*": {"shared": True}}
RACE = (
    "a:h read k version=4; b:h read k version=4; a:h write k version=5; a:h commit; b:h write k "
    "version={}; b:h commit"
)


def events_of(trace, pause=1):
    """A branch is written RUN:BRANCH."""
    return [
        event
        | dict(zip(("run", "branch"), event["branch"].split(":"), strict=True))
        | {"seq": None, "ts": 1_800_000_000.25 + pause * event["seq"]}
        for event in parse_events(trace)
    ]


def audit(trace, **settings):
    return auditor.audit(events_of(trace), **settings)


def rules(report):
    return sorted(finding.rule for finding in report.findings)


def notes(report):
    return " | ".join(f"{gap.missing}. {gap.fix}" for gap in report.coverage.gaps)


def test_versions_that_go_on_show_a_shared_store_and_the_finding_names_both_runs():
    report = audit(RACE.format(6))
    cycle, lost = sorted(report.findings, key=lambda finding: finding.rule, reverse=True)
    assert (report.verdict, lost.run, lost.branch, lost.certainty) == ("violations", "b", "h", "proven")
    assert [(event.run, event.position) for event in lost.evidence] == [("b", 0), ("a", 1), ("b", 1)]
    assert "the write of branch h (run a)" in lost.message
    assert cycle.cause == lost.cause == lost.id
    assert "keys k were taken as shared by all runs, since their numbers go on" in notes(report)


def test_a_race_that_fits_two_stores_is_possible_and_its_message_settles_it():
    report = audit(RACE.format(5))
    assert (report.verdict, {finding.certainty for finding in report.findings}) == (
        "inconclusive",
        {"possible"},
    )
    assert all('[keys."k"] shared = true' in finding.message for finding in report.findings)
    assert audit(RACE.format(5), keys={"k": {"shared": True}}).verdict == "violations"
    assert audit(RACE.format(5), keys={"k": {"shared": False}}).verdict == "clean"


def test_where_sharing_would_give_no_error_nothing_is_said():
    report = audit(
        "a:h read k version=4; b:h read k version=4; a:h commit; b:h write k version=5; b:h commit"
    )
    assert (report.verdict, report.findings, "taken as" in notes(report)) == ("clean", [], False)


def test_numbers_that_start_again_show_private_stores():
    report = audit(
        "; ".join(f"{run}:h read k version=0; {run}:h write k version=1; {run}:h commit" for run in "abc")
    )
    assert (report.verdict, report.findings) == ("clean", [])
    assert "private to each run, since their numbers start again" in notes(report)


@pytest.mark.parametrize(
    "race",
    [
        "a:h read m version=e1; b:h read m version=e1; a:h write m version=e2; b:h write m version=e3",
        "a:h call reply id=mail-55; b:h call reply id=mail-55",
    ],
)
def test_private_scratch_keys_dont_hide_a_race_on_another_kind(race):
    scratch = "; ".join(f"{run}:h write scratch version=1; {run}:h commit" for run in "xyz")
    assert audit(f"{scratch}; {race}; a:h commit; b:h commit").verdict == "inconclusive"


def test_keys_of_different_stores_never_meet():
    events = [event | {"store": event["run"]} for event in events_of(RACE.format(6))]
    assert auditor.audit(events, keys=SHARED).findings == []


@pytest.mark.parametrize(("pinned", "found"), [("false", []), ("true", ["pin-violation"])])
def test_another_run_can_be_ordered_after_a_soft_read_but_not_after_a_pin(pinned, found):
    trace = f"a:h read k version=1 pinned={pinned}; b:h write k version=2; b:h commit; a:h commit"
    assert rules(audit(trace, keys=SHARED)) == found


def test_taint_crosses_runs():
    report = audit(
        "a:h write k version=7; b:h read k version=7; a:h rollback; b:h write j version=1; b:h commit; "
        "c:h read j version=1; c:h commit"
    )
    assert [(suspect.run, suspect.branch) for suspect in report.suspects] == [("b", "h"), ("c", "h")]
    assert report.findings[0].affected == ["h (run c)"]


def test_without_times_runs_are_ordered_by_their_versions():
    trace = "b:h read k version=1; b:h write k version=2; b:h commit; a:h write k version=1; a:h commit"
    events = [event | {"ts": None} for event in events_of(trace)]
    report = auditor.audit(events, keys=SHARED, isolation="strict-serializable")
    assert (report.verdict, report.findings) == ("clean", [])


def test_a_run_for_each_top_branch_keeps_the_phantoms_lost_updates_and_cycles():
    wanted, together, apart = ["phantom-commit", "lost-update", "non-serializable"], [], []
    for seed in range(500):
        events = [
            event | {"store": str(seed), "seq": None, "parent": None, "ts": 1_800_000_000.5 + event["seq"]}
            for event in wild_run(seed, versionings=("counted", "missing", "named"))
            if event["op"] != "merge"
        ]
        together += events
        apart += [event | {"run": f"{event['run']}/{event['branch']}"} for event in events]
    edges = [
        {"run": str(ts), "branch": "A", "op": "commit", "ts": ts} for ts in (1_700_000_000, 1_900_000_000)
    ]

    def found(events):
        findings = auditor.audit(
            events + edges, select=wanted, keys={"*": {"shared": True, "visible": "at-once"}}
        ).findings
        return {(each.run.partition("/")[0], each.rule, each.branch, each.key) for each in findings}

    assert {rule for _, rule, *_ in found(together)} == set(wanted)
    assert found(apart) == found(together)


FINISHED = "; ".join(f"{run}:h spawn; {run}:h write {run} version=1; {run}:h commit" for run in "pqrst")
UNFINISHED = (
    "z:root spawn; z:A spawn root; z:A reserve seat; z:B spawn root; z:A write k version=1; "
    "z:B read k version=1; z:A diverge"
)


def test_a_run_that_the_end_of_the_export_cuts_is_named_and_passes():
    report = audit(f"{FINISHED}; {UNFINISHED}", fail_on="warning")
    assert (report.verdict, report.findings) == ("clean", [])
    assert "the end of the export cuts 1 run: z" in notes(report)


def test_the_same_run_in_the_middle_of_the_export_fails():
    assert rules(audit(f"{UNFINISHED}; {FINISHED}")) == ["phantom-commit", "uncompensated-effect"]


def test_a_run_that_the_start_of_the_export_cuts_is_named_and_passes():
    lost_its_spawn = "z:root read k version=0; z:A write k version=1; z:A commit; z:root commit"
    report = audit(f"{lost_its_spawn}; {FINISHED}")
    assert (report.verdict, "the start of the export cuts 1 run: z" in notes(report)) == ("clean", True)
    assert rules(audit(f"{FINISHED}; {lost_its_spawn}")) == ["soft-read-rebinding"]


def test_a_race_in_a_run_with_no_outcome_is_never_clean():
    race = "z:A read k version=0; z:B read k version=0; z:A write k version=1; z:B write k version=2"
    report = audit(f"{race}; {FINISHED}")
    assert (report.verdict, "no logged outcome" in notes(report)) == ("inconclusive", True)
    assert audit(f"{race.replace('z:B read k version=0; ', '')}; {FINISHED}").verdict == "clean"


@pytest.mark.parametrize("field", ["version", "value"])
def test_names_and_values_that_start_again_show_private_stores(field):
    trace = "; ".join(
        f"{run}:h read k {field}=old; {run}:h write k {field}=new-{run}; {run}:h commit" for run in "abc"
    )
    assert (audit(trace).verdict, "their states start again" in notes(audit(trace))) == ("clean", True)


def test_a_flag_that_runs_turn_on_and_off_is_shared():
    turns = [
        f"r{run}:h read k value={run % 2}; r{run}:h write k value={1 - run % 2}; r{run}:h commit"
        for run in range(12)
    ]
    assert "taken as shared" in notes(audit("; ".join(turns)))


def test_files_that_are_said_to_be_runs_of_their_own_share_nothing(tmp_path):
    for run in "ab":
        write_jsonl(
            tmp_path / f"{run}.jsonl",
            [each | {"run": None} for each in events_of(RACE.format(6)) if each["run"] == run],
        )
    assert auditor.audit(tmp_path, runs="run-per-file").verdict == "clean"
    assert auditor.audit(tmp_path, runs="run-per-file", keys=SHARED).verdict == "violations"


def sandboxes(with_values):
    """Each run has its own copy of a record, at some version. Many fit another run's by chance."""
    draw, steps = random.Random(5), []
    for run in range(400):
        key, version = f"doc/{draw.randrange(200)}", draw.randint(2, 4)
        values = [f" value={draw.randrange(1000)}" * with_values for _ in range(3)]
        steps += [
            f"r{run}:h {op} {key} version={version + step}{values[step]}"
            for op, step in (("read", 0), ("write", 1), ("read", 1), ("write", 2))
        ]
        steps.append(f"r{run}:h commit")
    return "; ".join(steps)


def test_versions_that_fit_by_chance_convict_nobody():
    assert audit(sandboxes(with_values=False)).verdict != "violations"
    report = audit(sandboxes(with_values=True))
    assert (report.verdict, report.findings) == ("clean", [])


def test_runs_that_write_from_a_stale_cache_are_not_taken_for_sandboxes():
    fresh = (
        "a:h write k version=1 value=first-draft; a:h commit; b:h read k version=1 value=first-draft; "
        "b:h write k version=2 value=second-draft; b:h commit"
    )
    stale = [
        f"{run}:h read k version=1 value=first-draft; {run}:h write k version=2 value=by-{run}; "
        f"{run}:h commit"
        for run in "cdefgh"
    ]
    assert "lost-update" in rules(audit("; ".join([fresh, *stale])))


def test_a_read_under_a_lock_of_the_same_name_shows_sharing_too():
    report = audit(
        "a:h lock k; a:h write k value=draft-of-order-17; a:h release k; "
        "b:h lock k; b:h read k value=draft-of-order-17; b:h release k; a:h rollback; b:h commit"
    )
    assert (report.verdict, rules(report)) == ("violations", ["phantom-commit"])
