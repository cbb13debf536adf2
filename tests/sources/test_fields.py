"""What each field may hold."""

import json

import polars as pl
import pytest

from auditor import Config, audit
from auditor.sources import loading
from tests.support.loading import COMMIT, FORMATS, PADDING, as_csv, events_of, load, places, saved
from tests.support.notation import run_cli

READ = COMMIT | {"op": "read", "key": "k"}
NOON = 1_767_268_800 * 10**9


def test_names_and_ops_ignore_case_and_space_but_ids_do_not(load_lines):
    trace = load_lines({"RUN": "r", " Branch ": " a", "Op": " Read ", "kEy": "K", "trace": {"key": "x"}})
    assert events_of(trace) == [{"run": "r", "branch": " a", "op": "read", "key": "K"}]


def test_a_spelling_that_first_comes_late_in_a_file_is_read(load_lines):
    ordinary = [READ | {"value": {"a": 1}}] * 3000
    assert events_of(load_lines(*ordinary, READ | {"Pinned": True}))[-1]["pinned"] is True


@pytest.mark.parametrize(
    ("given", "held"),
    [
        ({"id": 7}, {"id": "7"}),
        ({"id": 7.0}, {"id": "7"}),
        ({"id": 2**70}, {"id": str(2**70)}),
        ({"id": "true"}, {"id": "true"}),
        ({"id": "{x}"}, {"id": "{x}"}),
        ({"id": None, "parent": "", "value": None}, {}),
        ({"seq": "12"}, {"seq": 12}),
        ({"seq": 12.0}, {"seq": 12}),
        ({"version": "3"}, {"version": 3}),
        ({"version": "12e4"}, {"version_name": "12e4"}),
        ({"version": 1.5}, {"version_name": "1.5"}),
        ({"version": 2**63}, {"version_name": str(2**63)}),
        ({"pinned": "False"}, {"pinned": False}),
        ({"pinned": 1}, {"pinned": True}),
        ({"commutes": False}, {}),
        ({"score": float("nan")}, {}),
        ({"value": 1.0}, {"value": "1"}),
        ({"value": "1"}, {"value": '"1"'}),
        ({"value": "null"}, {"value": '"null"'}),
        ({"value": ""}, {"value": ""}),
        ({"value": {"b": 1, 'a"': "\t"}}, {"value": '{"a\\"":"\\t","b":1}'}),
        ({"value": "cut \ud83d"}, {"value": "cut \\ud83d"}),
    ],
)
def test_what_a_field_becomes(load_lines, given, held):
    trace = load_lines(READ | given)
    assert (events_of(trace), trace.problems) == ([READ | held], [])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"seq": "first"}, "seq is not a whole number that fits in 64 bits"),
        ({"seq": 4.7}, "seq is not a whole number that fits in 64 bits"),
        ({"seq": 2**63}, "seq is not a whole number that fits in 64 bits"),
        ({"pinned": "maybe"}, "pinned is not true or false"),
        ({"cost": "high"}, "cost is not a number"),
        ({"key": {"a": 1}}, "key is an object"),
        ({"branch": True}, "branch is true"),
        ({"version": [1]}, "version is a list"),
        ({"commutes": True}, "commutes is true, which doesn't say with what"),
        ({"op": 3}, "op is not a name"),
        ({"op": ["read"]}, "op is a list"),
        ({"op": None}, "this record has no op"),
        ({"branch": ""}, "this read has no branch"),
        ({"key": None}, "this read has no key"),
        ({"op": "merge"}, "this merge has no source"),
        ({"op": "increment"}, "this increment has no value"),
        ({"op": "increment", "value": 1.5}, "the value of this increment is not a whole number"),
        ({"op": "increment", "value": "secret"}, "the value of this increment is not a whole number"),
    ],
)
def test_a_bad_record_is_named_and_left_out(load_lines, given, cause):
    trace = load_lines(COMMIT, READ | given, COMMIT)
    assert [(problem.line, problem.cause) for problem in trace.problems] == [(2, cause)]
    assert events_of(trace) == [COMMIT, COMMIT]


@pytest.mark.parametrize(
    "op", ["rolback", "roll_back", "rolled-back", "commited", "committed", "wirte", "raed", "reads", "ommit"]
)
def test_a_near_miss_of_an_op_is_an_error(op):
    assert "is close to" in load([READ | {"op": op}]).problems[0].cause


@pytest.mark.parametrize("op", ["heartbeat", "log", "end", "fail", "pause", "thread", "recall", "comment"])
def test_an_unknown_op_is_counted_whatever_its_fields(op):
    trace = load([{"op": op, "seq": "x"}, {"op": op.upper()}, COMMIT])
    assert (trace.skipped, trace.problems, trace.height) == ({f"unknown op '{op}'": 2}, [], 1)


TIMES = {
    "2026-01-01T12:00:00Z": NOON,
    "2026-01-01T12:00:00": NOON,
    "2026-01-01 12:00:00.5": NOON + 500_000_000,
    "2026-01-01T12:00:00.000000007Z": NOON + 7,
    "2026-01-01T12:00:00,000000007Z": NOON + 7,
    "2026-01-01T14:00:00.250+02:00": NOON + 250_000_000,
    "2026-01-01T07:00:00-0500": NOON,
    "2026-01-01T08:30:00-03:30": NOON,
    "2026-01-01 13:00:00+01": NOON,
    "2026-01-01 13:00:00 +0100": NOON,
    "2026-01-01 12:00:00 UTC": NOON,
    "2026-01-01T13:00:00+01:00[Europe/Paris]": NOON,
    "2026-01-01T12:00": NOON,
    "20260101T120000Z": NOON,
    "2026/1/1 12:00:00": NOON,
    "2026-01-01": NOON - 12 * 3600 * 10**9,
    "Thu, 01 Jan 2026 12:00:00 GMT": NOON,
    "Jan 1, 2026 12:00:00 PM": NOON,
    "01.01.2026 12:00:00": NOON,
    "1 January 2026, 12:00": NOON,
    "01-Jan-2026 07:00:00 -0500": NOON,
    "1/13/2026 12:00 AM": NOON + 276 * 3600 * 10**9,
    "1767268800": NOON,
    1767268800: NOON,
    1767268800.25: NOON + 250_000_000,
    "1767268800.123456789": NOON + 123_456_789,
    1767268800001: NOON + 10**6,
    1767268800001.5: NOON + 1_500_000,
    1767268800000001: NOON + 10**3,
    1767268800000000001: NOON + 1,
    3: 3 * 10**9,
}


@pytest.mark.parametrize("first", TIMES)
def test_every_spelling_of_a_time_beside_any_other(first):
    spellings = [first, *TIMES]
    trace = load([COMMIT | {"ts": spelling} for spelling in spellings])
    assert [event["ts"] for event in events_of(trace)] == [TIMES[spelling] for spelling in spellings]


@pytest.mark.parametrize(
    "time",
    ["01/02/2026 12:00", "26-01-02T12:00:00Z", "2026-02-30T12:00:00Z", "9999-01-01T00:00:00Z", 1e30, True],
)
def test_an_ambiguous_or_impossible_time_is_an_error(load_lines, time):
    assert places(load_lines(COMMIT | {"ts": time})) == [1]


def test_a_counter_that_passes_from_one_unit_into_the_next_is_refused():
    assert places(load([COMMIT | {"ts": 9_199_999_999}, COMMIT | {"ts": 9_200_000_001}])) == [1]


@pytest.mark.parametrize("time", ["3/2/2026 9:14", "3/2/26 9:14 AM", "14:00.3"])
def test_a_spreadsheet_time_is_passed_over_where_seq_gives_the_order(time):
    trace = load([COMMIT | {"ts": time, "seq": 1}, COMMIT | {"ts": time}])
    assert (events_of(trace, without=("file", "line", "run", "branch", "op")), places(trace)) == (
        [{"seq": 1}],
        [2],
    )
    assert [(gap.count, gap.inconclusive) for gap in trace.gaps] == [(1, False)]


def test_time_format_reads_what_is_ambiguous():
    trace = load(
        [COMMIT | {"ts": "02/01/2026 12:00:00.5"}, COMMIT | {"ts": 3}], time_format="%d/%m/%Y %H:%M:%S.%f"
    )
    assert [event["ts"] for event in events_of(trace)] == [NOON + 86_400_500 * 10**6, 3 * 10**9]


def test_the_first_of_two_members_with_one_name_counts(load_lines):
    line = '{"run": "r", "branch": "A", "op": "read", "op": "write", "key": "k", "key": "j", '
    line += '"value": {"a": 1, "a": 2}}'
    assert events_of(load_lines(line)) == [READ | {"value": '{"a":2}'}]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("version", [10, 10.0, "10", "10.0"])
def test_one_version_however_it_is_spelt(tmp_path, name, version):
    for events in ([READ], [READ] * 300):
        trace = load(saved(tmp_path, name, FORMATS[name]([event | {"version": version} for event in events])))
        assert events_of(trace)[0] == READ | {"version": 10}


@pytest.mark.parametrize(
    ("given", "inconclusive"),
    [
        ({"op": "update", "key": "k"}, True),
        *[
            ({"op": op}, True)
            for op in ("abort", "done", "branchFailed", "txn.rolled_back", "delete", "scan")
        ],
        *[({"op": op}, False) for op in ("heartbeat", "tool_end", "llm_error", "plan", "window")],
    ],
)
def test_an_unknown_op_that_could_hide_a_fault_is_never_clean(given, inconclusive):
    events = [READ, COMMIT | given, COMMIT]
    assert audit(events, Config()).verdict == ("inconclusive" if inconclusive else "clean")
    assert audit(events, Config(), ops={given["op"]: "ignore"}).verdict == "clean"


@pytest.mark.parametrize("name", FORMATS)
def test_deletes_and_scans_in_every_format(tmp_path, name):
    events = [
        READ | {"op": "scan", "key": "", "value": ["a", 7], "store": "db"},
        READ | {"op": "scan", "key": "order:"},
        READ | {"absent": True},
        READ | {"op": "delete", "version": 2, "based_on": "j"},
    ]
    trace = load(saved(tmp_path, name, FORMATS[name](events + PADDING)))
    assert (events_of(trace), trace.problems) == ([events[0] | {"value": '["a","7"]'}, *events[1:]], [])


@pytest.mark.parametrize("value", [3, "a", {"a": 1}, [["a"]], [None]])
def test_a_scan_finds_a_list_of_keys(load_lines, value):
    assert places(load_lines(READ | {"op": "scan", "value": value})) == [1]


def test_fields_of_the_same_name_with_another_meaning_are_not_errors(load_lines):
    write = READ | {"op": "write"}
    trace = load_lines(READ | {"store": True, "absent": ["Ann"]}, write | {"based_on": {"a": 1}, "absent": 1})
    assert (events_of(trace), trace.problems) == ([READ, write], [])
    assert [gap.inconclusive for gap in trace.gaps] == [False] * 3


@pytest.mark.parametrize("field", ["seq", "ts", "pinned", "cost", "op", "auditor_certainty"])
def test_a_bad_cell_is_quoted_only_on_request(tmp_path, field):
    path = saved(tmp_path, "t.csv", as_csv([READ, READ | {field: "sk-4111-secret"}]))
    for form in ("sarif", "junit", "markdown", "html"):
        assert "4111" not in run_cli("check", path, "--output-format", form).output
    assert "sk-4111-secret" in run_cli(
        "check", path, "--output-format", "markdown", "--show-values"
    ).output.replace("\\", "")


def test_large_values_that_are_equal_have_one_digest():
    large = {"b": list(range(1000)), "a": 1}
    spellings = [
        json.dumps(large),
        json.dumps(large | {"a": 1.0}, sort_keys=True, indent=2),
        json.dumps(large | {"a": 2}),
    ]
    spellings += ["[1," + " " * 2000 + "2]", "[1,2]"]
    events = pl.DataFrame(
        [
            *(READ | {"value": each} for each in spellings),
            READ | {"op": "scan", "value": json.dumps(["k"] * 999)},
        ]
    )
    one, same, other, padded, small, found = (
        loading.load(events, Config(), digests=True).to_arrow()["value"].to_pylist()
    )
    assert (one == same != other, one[:17], padded) == (True, '{"a":1,"b":[0,1,2', small)
    assert (len(one) < 200, len(json.loads(found))) == (True, 999)
    assert load(events).to_arrow()["value"][0].as_py() == spellings[0]
