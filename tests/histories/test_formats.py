"""Reading the three formats, as people and tools really write them."""

import gzip
import json
import random
import re

import pytest

import auditor
from auditor.sources.histories import plume, syntax
from tests.support.histories import edn, operations, serial
from tests.support.notation import check_json

OPERATIONS = operations(serial("append x 1, append y 2", "r x [1], r y []"))
EDN = "".join(edn(operation) + "\n" for operation in OPERATIONS)
JSON = json.dumps(OPERATIONS, indent=1)
PLUME = "w(1,1,0,0)\nw(2,2,0,0)\nr(1,1,1,1)\nr(2,0,1,1)\n"
NEMESIS = (
    '{:process :nemesis, :type :info, :value [[:cut #{"n1" "n2"}] {[1 2] \\] :can\'t-do? 1/3}], :index 9,\n'
    ' :error #object[a.B 0x1f "} \\" ; {:type :ok\n]"] :at #inst "2020"'
    ' :n [##-Inf 1.5M \\newline \\"] :m #:a{:b 1}}\n'
)


def audit(tmp_path, content, name="history", **settings):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return auditor.audit(path, **settings)


READ_SKEWS = {
    "edn": EDN,
    "one vector": f"[{EDN}]",
    "one list on one line": "(" + EDN.replace("\n", " ") + ")",
    "no commas": EDN.replace(",", ""),
    "a token to a line": EDN.replace(" ", "\n"),
    "comments": "; {:type :ok [\n" + EDN.replace("\n", ' ; ] "\n'),
    "records": EDN.replace("{", "#jepsen.history.Op{"),
    "nemesis": EDN + NEMESIS,
    "discards": EDN.replace(":f", "#_ #_ :type [:x #_ 1] :f") + "#_{:type :ok} #_ #_ 1 2",
    "metadata": EDN.replace(":value ", ":value ^{:a 1} "),
    "nested look-alikes": EDN.replace(":f", ":error {:type :fail, :value 1} :why :type :f"),
    "lists for vectors": EDN.replace("[", "(").replace("]", ")"),
    "nil for empty": EDN.replace("[]", "nil"),
    "no result slot": EDN.replace(" nil]", "]"),
    "no result slot when completed": EDN.replace(" []]", "]"),
    "vector keys": EDN.replace(":x [1]", "(:a, +1) [1]").replace(":x", "[:a 1]"),
    "map keys": EDN.replace(":x [1]", "{:b #{2 1} :a nil} [1]").replace(":x", "{:a nil, :b #{1 2}}"),
    "keys of two types": EDN.replace(":x", "1").replace(":y", '"1"'),
    "a keyword and a string": EDN.replace(":y", '"x"'),
    "tagged keys": EDN.replace(":x", '#uuid "7"'),
    "nil for a process": EDN.replace(":process", ":process nil :other"),
    "commas in lists": EDN.replace("[1]", "[ 1, ]"),
    "wide spaces": EDN.replace(" ", "\u00a0"),
    "big integers": EDN.replace("[1]", "[+1N]"),
    "strings": EDN.replace(":x 1", ':x "a, ]b"').replace("[1]", '["a, ]b"]'),
    "keywords": EDN.replace(":x 1", ":x :one").replace("[1]", "[:one]"),
    "lines out of order": "".join(reversed(EDN.splitlines(keepends=True))),
    "capitals": EDN.replace(":ok", ":OK").replace(":type", ":Type").replace(":append", ":Append"),
    "no function": EDN.replace(":f :txn,", ""),
    "no index": EDN.replace(":index", ":other"),
    "no process": EDN.replace(":process", ":other"),
    "no invocations": "".join(EDN.splitlines(keepends=True)[1::2]),
    "other functions": "{:type :invoke :f :setup :process 0} {:type :ok :f :setup :process 0 :value 3}" + EDN,
    "windows": b"\xef\xbb\xbf" + EDN.replace("\n", "\r\n").encode(),
    "gzip": gzip.compress(EDN.encode()),
    "json": JSON,
    "json with keywords": JSON.replace('"append"', '":append"'),
    "json lines": "\n".join(map(json.dumps, OPERATIONS)),
    "plume": PLUME,
    "plume as typed": "\n" + PLUME.upper().replace(",", ", ").replace("\n", " \r\n\r\n").rstrip(),
    "plume interleaved": "w(1,1,0,0)\nr(1,1,1,1)\nw(2,2,0,0)\nr(2,0,1,1)",
    "plume 64 bits": PLUME.replace("(1,1,", f"({2**64 - 1},{2**64 - 2},"),
    "plume zeros": "w(1,0,5,9)\nw(2,0,5,9)\n" + PLUME,
    "plume aborted": "w(1,7,3,-1)\nr(1,8,4,-1)\n" + PLUME,
}


@pytest.mark.parametrize("name", READ_SKEWS)
def test_every_spelling_is_recognised_and_gives_the_same_anomaly(tmp_path, name):
    report = audit(tmp_path, READ_SKEWS[name])
    assert report.problems == []
    [finding] = report.findings
    assert (finding.anomaly, sorted(edge.kind for edge in finding.cycle)) == ("G-single", ["rw", "wr"])


@pytest.mark.parametrize("name", ["one vector", "comments", "nemesis", "discards", "json", "map keys"])
def test_where_chunks_end_makes_no_difference(tmp_path, monkeypatch, name):
    whole = audit(tmp_path, READ_SKEWS[name])
    for size in (3, 7):
        monkeypatch.setattr(syntax, "CHUNK_CHARACTERS", size)
        assert audit(tmp_path, READ_SKEWS[name]) == whole


def test_evidence_has_the_line_of_each_step(tmp_path, monkeypatch):
    [finding] = audit(tmp_path, NEMESIS + EDN).findings
    assert [(each.branch, each.line) for each in finding.evidence] == [("T1", 5)] * 2 + [("T3", 7)] * 2
    monkeypatch.setattr(plume, "CHUNK_CHARACTERS", 15)
    [finding] = audit(tmp_path, PLUME.replace("\n", "\n\n")).findings
    assert [each.line for each in finding.evidence] == [1, 3, 5, 7]


def test_an_invocation_that_never_completes_may_have_committed(tmp_path):
    for process in (":process 1", ""):
        text = f"{{:type :invoke {process} :value [[:w 1 1]]}} {{:type :ok :process 2 :value [[:r 1 1]]}}"
        assert audit(tmp_path, text).verdict == "clean"


def test_a_plume_read_of_an_aborted_write_is_g1a(tmp_path):
    [finding] = audit(tmp_path, "w(1,7,0,-1)\nr(1,7,1,1)").findings
    assert (finding.rule, finding.anomaly, finding.branch) == ("phantom-commit", "G1a", "T1")


def test_a_zero_written_in_mid_history_is_an_ordinary_value(tmp_path):
    assert audit(tmp_path, "w(1,5,0,0)\nw(1,0,0,1)\nr(1,0,0,2)").verdict == "clean"


def test_a_zero_that_is_written_later_may_still_be_the_initial_one(tmp_path):
    assert audit(tmp_path, "r(1,0,0,0)\nw(1,5,0,1)\nw(1,0,0,2)").verdict == "clean"
    assert audit(tmp_path, "w(1,5,0,1)\nr(1,0,0,2)\nw(1,0,0,3)").verdict == "violations"


@pytest.mark.parametrize("first_done", [0, 1])
@pytest.mark.parametrize(
    ("seen", "verdict"), [("[2 1]", "clean"), ("[1]", "violations"), ("[2]", "violations")]
)
def test_overlapping_invocations_of_one_process_are_paired_by_their_steps(
    tmp_path, first_done, seen, verdict
):
    appends = ["[:append :x 1]", "[:append :x 2]"]
    lines = [("invoke", step) for step in appends] + [
        ("ok", appends[first_done]),
        ("ok", appends[1 - first_done]),
    ]
    lines += [("invoke", "[:r :x nil]"), ("ok", f"[:r :x {seen}]")]
    text = "\n".join(f"{{:type :{kind} :process 0 :value [{step}]}}" for kind, step in lines)
    assert audit(tmp_path, text, client_order=True).verdict == verdict


@pytest.mark.parametrize("field", [":commit-ts", ":time"])
def test_stated_times_are_the_first_guess_and_never_the_verdict(tmp_path, field):
    steps = ["[:r :x 2]", "[:r :x 1]", "[:w :x 1]", "[:w :x 2]"]

    def history(*times):
        pairs = zip(steps, times, strict=True)
        return "\n".join(f"{{:type :ok {field} {time} :value [{step}]}}" for step, time in pairs)

    assert audit(tmp_path, history(2, 4, 3, 1), time_limit=0).verdict == "clean"
    assert audit(tmp_path, history(3, 4, 2, 1)).verdict == "clean"


def test_strictness_is_not_claimed_for_a_history_without_times(tmp_path):
    report = audit(tmp_path, "w(1,1,0,0)\nr(1,0,1,1)", isolation="strict-serializable")
    assert report.levels[0].meets[-1] == "serializable"
    assert "real-time order was not checked" in report.coverage.gaps[0].missing


def test_a_native_trace_with_a_type_field_is_not_taken_for_a_history(tmp_path):
    events = [{"branch": "A", "op": op, "key": "k", "type": "ok", "process": 1} for op in ("write", "commit")]
    report = audit(tmp_path, json.dumps(events), "trace.json")
    assert (report.verdict, report.levels) == ("clean", [])


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (EDN + "{:type :okay :process 1 :value []}", 5, "no known type"),
        (EDN + "{:type :ok :process}", 5, "not an operation"),
        (EDN + "17", 5, "not an operation"),
        (EDN + "{:type :ok :type :fail}", 5, "a key twice"),
        (EDN + "{:type :ok :value [[:r 1 2}]}", 5, "doesn't match"),
        (EDN + "]", 5, "doesn't match"),
        (f"[{EDN}]\n{EDN}", 5, "more follows"),
        (EDN + "{:type :ok :value [[:cas 1 2]]}", 5, "not a read or a write"),
        (EDN + "{:type :ok :value [[:r :x [[1]]]]}", 5, "not a read or a write"),
        (EDN + "{:type :ok :value [[:r " + "[" * 99 + "]" * 99 + " nil]]}", 5, "nested more than"),
        (EDN + "{:type :ok :value [[:r :x 1]]}", 5, "gives no list"),
        (EDN + "{:type :ok :value [[:append :x nil]]}", 5, "no plain value"),
        (EDN + "{:type :ok :value [[:w :x 3]]}", 5, "are mixed"),
        (EDN + "{:type :ok :f :txn :value nil}", 5, "not a list of reads and writes"),
        ("{:type :invoke :f :read :process 0 :value nil}", 1, "no operation has"),
        ("{:type :ok :value " + "[" * 100_000 + "]" * 100_000 + "}", 1, "not a read or a write"),
        ("{:type :ok :value " + "[" * (syntax.MOST_TOKENS + 1), 1, "doesn't end within"),
        ('{:type "' + "a" * 2 * syntax.MOST_BYTES, 1, "MB long"),
        (PLUME + "r(1,1,1)", 5, "not an operation"),
        (PLUME + "r(1,1 2,1,1)", 5, "not an operation"),
        (PLUME + f"r(1,{2**64},1,1)", 5, "64 bits"),
        (PLUME + "r(1,1,7,1)", 5, "another client"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_input_is_refused_with_its_line_and_cause(tmp_path, content, line, cause):
    report = audit(tmp_path, content)
    [problem] = report.problems
    assert (report.verdict, report.findings, problem.line) == ("invalid", [], line)
    assert cause in problem.cause


@pytest.mark.parametrize("content", [EDN + "{:type :ok, :value [[:r", EDN + '{:error "cut', f"[{EDN}{{:ty"])
def test_a_cut_off_history_is_reported_and_audited_up_to_there(tmp_path, content):
    report = audit(tmp_path, content)
    assert ([problem.line for problem in report.problems], len(report.findings)) == ([5], 1)


@pytest.mark.parametrize("content", ["", "; nothing\n", "[]"])
def test_an_empty_history_is_inconclusive(tmp_path, content):
    assert audit(tmp_path, content, "empty.edn").verdict == "inconclusive"


def damaged(rng, text):
    pieces = [*'[](){}"\\;#^:, \n-0', "#_", "#{", "nil", "é", "\x00", ":w", ":info", "9" * 30]
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        stop = start + rng.choice([0, 0, 1, 2, 8, 60])
        text = text[:start] + rng.choice(["", rng.choice(pieces), text[start:stop] * 2]) + text[stop:]
    return text


@pytest.mark.parametrize(
    ("input_format", "text"), [("jepsen-edn", EDN + NEMESIS), ("jepsen-json", JSON), ("plume-text", PLUME)]
)
def test_damaged_files_never_crash(tmp_path, input_format, text):
    rng = random.Random(input_format)
    for number in range(60):
        (tmp_path / f"{number}.txt").write_text(damaged(rng, text), encoding="utf-8")
    report, status = check_json("--input-format", input_format, *tmp_path.iterdir())
    assert status == 2
    assert report["findings"]
    assert all(problem["line"] for problem in report["problems"])


@pytest.mark.parametrize(
    "line",
    ["w(1,{0},0,{0})", "{{:type :ok, :process 0, :value [[:w 1 {0}]]}}"],
    ids=["plume", "edn"],
)
def test_a_history_that_is_too_large_is_refused_with_the_limit_that_it_needs(tmp_path, line):
    content = "".join(line.format(number) + "\n" for number in range(1, 5000))
    (problem,) = audit(tmp_path, content, memory_limit="2MB").problems
    assert problem.cause.startswith("its transactions need more than the memory limit of 2 MB")
    assert audit(tmp_path, content, memory_limit=re.search(r"\d+MB", problem.fix)[0]).verdict == "clean"
