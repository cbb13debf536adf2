"""Damaged and oversized input gets its file, line and cause, and the rest is still read."""

import gzip
import json
import random
import struct
import subprocess
import sys

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from auditor.sources import limits
from tests.support.loading import COMMIT, FORMATS, PADDING, as_jsonl, events_of, load, places, saved
from tests.support.notation import check_json, run_cli, write_jsonl

PHANTOM = "A write k version=1; B read k version=1; A rollback; B commit"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"run": "r", "bra', "cut off"),
        ('{"op": "commit"} {"op": "commit"}', "not valid JSON"),
        ('{"a":' + "[" * 100_000, "nested over 500 deep"),
        ('{"op": "commit", "branch": "A", "x": ' + "[" * 500 + "]" * 500 + "}", "nested over 500 deep"),
        ('{"op": "commit", "branch": "A", "seq": ' + "9" * 5000 + "}", "thousands of digits"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_line(load_lines, line, cause):
    trace = load_lines(COMMIT, "", "  \t", line, COMMIT)
    assert places(trace) == [4]
    assert cause in trace.problems[0].cause
    assert [event["line"] for event in events_of(trace, without=())] == [1, 5]


def test_brackets_in_text_are_not_nesting(load_lines):
    assert load_lines(COMMIT | {"value": "x" + "[" * 5000}).problems == []


def test_a_line_that_is_not_utf8(tmp_path):
    trace = load(
        saved(tmp_path, "t.jsonl", as_jsonl([COMMIT]) + b'{"branch": "\x81"}\n' + as_jsonl([COMMIT]))
    )
    assert (places(trace), trace.height) == ([2], 2)


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_that_is_cut_off(tmp_path, name):
    assert "cut off" in load(saved(tmp_path, name, FORMATS[name](PADDING)[:-12])).problems[0].cause.replace(
        "never closes", "cut off"
    )


def test_an_array_that_lacks_only_its_end(tmp_path):
    trace = load(saved(tmp_path, "t.json", json.dumps([COMMIT, COMMIT])[:-1]))
    assert ([problem.cause for problem in trace.problems], trace.height) == (["the array is cut off"], 2)


@pytest.mark.parametrize("compress", [gzip.compress, lambda data: pa.compress(data, "zstd", asbytes=True)])
def test_compressed_data_that_is_cut_off(tmp_path, compress):
    trace = load(saved(tmp_path, "t.jsonl.gz", compress(as_jsonl(PADDING))[:-40]))
    assert "can't be read" in trace.problems[0].cause


def test_what_comes_before_the_cut_in_gzip_is_read(tmp_path):
    assert load(saved(tmp_path, "t.jsonl.gz", gzip.compress(as_jsonl(PADDING))[:-40])).height > 500


def test_compressed_data_inside_a_file_is_not_unpacked(tmp_path):
    trace = load(saved(tmp_path, "t.jsonl.gz", gzip.compress(gzip.compress(as_jsonl([COMMIT])))))
    assert (bool(trace.problems), trace.height) == (True, 0)


@pytest.mark.parametrize("name", ["t.jsonl", "indented-array.json", "t.csv"])
def test_a_record_past_the_size_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1 << 20)
    trace = load(saved(tmp_path, name, FORMATS[name]([COMMIT, COMMIT | {"value": "x" * (3 << 20)}])))
    assert "over 1 MiB long" in trace.problems[0].cause
    assert trace.height == 1


def test_a_file_that_decompresses_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MIN_DECOMPRESSED_BYTES", 1 << 20)
    trace = load(saved(tmp_path, "t.jsonl.gz", gzip.compress(b" " * (8 << 20))))
    assert "over 500 times its size" in trace.problems[0].cause


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_ipc])
def test_a_table_that_decompresses_past_the_limit(tmp_path, monkeypatch, write):
    monkeypatch.setattr(limits, "MIN_DECOMPRESSED_BYTES", 1 << 20)
    events = pl.DataFrame(
        {"branch": "A", "op": "commit", "value": ["x" * 100_000 + str(n) for n in range(200)]}
    )
    write(events, tmp_path / "t", compression="zstd")
    assert "over 500 times its size" in load(tmp_path / "t").problems[0].cause


def test_damaged_parquet_pages_print_no_panic(tmp_path, capfd):
    path, causes = tmp_path / "t.parquet", set()
    versions = [None if number % 3 else number * 7919 for number in range(40)]
    events = pl.DataFrame({"branch": "A", "op": "commit", "version": versions})
    events.write_parquet(path, compression="uncompressed", statistics=False)
    data = path.read_bytes()
    for place in range(4, 250):
        path.write_bytes(data[:place] + b"\x7e" + data[place + 1 :])
        causes.update(problem.cause for problem in load(path).problems)
    assert "the file is cut off, damaged or not Parquet" in causes
    assert capfd.readouterr().err == ""


def test_events_inside_a_wrapper_object(tmp_path):
    path = saved(
        tmp_path, "t.json", json.dumps({"events": [{"branch": "A", "op": "commit"}]}, indent=2).encode()
    )
    (problem,) = load(path).problems
    assert "inside `events`" in problem.cause


def test_problems_past_the_first_twenty_of_a_file_are_counted(load_lines):
    trace = load_lines(*['{"branch": "A"}'] * 1000)
    assert places(trace) == [*range(1, 21), None]
    assert trace.problems[-1].cause.startswith("980 more problems")


def test_bad_input_wins_over_findings_which_are_still_reported(tmp_path):
    path = write_jsonl(tmp_path / "t.jsonl", PHANTOM)
    path.write_text(path.read_text() + '{"run": "r2", "op": "comm')
    report, status = check_json(path)
    assert (status, report["verdict"], report["problems"][0]["line"]) == (2, "invalid", 5)
    assert "phantom-commit" in {finding["rule"] for finding in report["findings"]}


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.jsonl", ""), ("t.jsonl", "\n"), ("t", ""), ("t.json", "[]"), ("t.csv", "branch,op\n")],
)
def test_an_empty_file_is_inconclusive(tmp_path, name, text):
    path = saved(tmp_path, name, text)
    assert check_json(path)[1] == run_cli("validate", path).exit_code == 3


def test_validate_passes_a_faulty_run_that_is_well_formed(tmp_path):
    result = run_cli("validate", write_jsonl(tmp_path / "t.jsonl", PHANTOM))
    assert (result.exit_code, result.stdout) == (0, "valid: 4 events in 1 run, from 1 file\n")


def test_validate_reports_bad_records_and_looping_lineage(tmp_path):
    result = run_cli("validate", write_jsonl(tmp_path / "t.jsonl", "A spawn B; B spawn A; A rolback"))
    assert result.exit_code == 2
    assert "t.jsonl:3: op 'rolback'" in result.stdout
    assert "run 'r' was not audited" in result.stdout


@pytest.mark.parametrize("name", FORMATS)
def test_damage_never_gives_a_traceback_or_an_invalid_event(tmp_path, name):
    rng = random.Random(name)
    whole = FORMATS[name](
        [event | {"value": {"a": "b"}, "ts": "2026-01-01T00:00:00Z"} for event in PADDING[:300]]
    )
    for _ in range(15):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(2)] = bytes([rng.choice(b'"\\{}[],;\t\r\n\0\xff 9')])
        events = load(saved(tmp_path, name, bytes(data)), runs="one-run").to_arrow()
        assert [events[column].null_count for column in ("run", "branch", "op", "line")] == [0] * 4


@pytest.mark.parametrize(
    "write", [pl.DataFrame.write_parquet, pl.DataFrame.write_ipc, pl.DataFrame.write_ipc_stream]
)
def test_a_batch_is_measured_before_it_is_decoded(tmp_path, monkeypatch, write):
    monkeypatch.setattr(limits, "MIN_DECOMPRESSED_BYTES", 1 << 20)
    write(pl.DataFrame([COMMIT | {"value": [0] * 1_000_000}]), tmp_path / "t", compression="zstd")
    for module, decoder in ((pl, "scan_parquet"), (pa.ipc, "open_file"), (pa.ipc, "open_stream")):
        monkeypatch.delattr(module, decoder)
    assert "over 500 times its size" in load(tmp_path / "t").problems[0].cause


def test_what_lies_under_a_null_of_an_arrow_file_is_never_followed(tmp_path):
    views = struct.pack("<I12sI12x", 1, b"k", 1 << 30)
    key = pa.Array.from_buffers(pa.string_view(), 2, [pa.py_buffer(b"\x01"), pa.py_buffer(views)])
    table = pa.table({"branch": ["A", "A"], "op": ["write", "commit"], "key": key})
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as file:
        file.write_table(table)
    # In another process, which a bad view would end.
    result = subprocess.run([sys.executable, "-m", "auditor", "convert", tmp_path], capture_output=True)
    assert [json.loads(line).get("key") for line in result.stdout.splitlines()] == ["k", None]


def test_of_two_arrow_columns_with_one_name_the_first_counts(tmp_path):
    table = pa.table([["A"], ["commit"], ["rollback"]], names=["branch", "op", "op"])
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as file:
        file.write_table(table)
    assert load(tmp_path).to_arrow()["op"].to_pylist() == ["commit"]


def test_a_parquet_footer_that_contradicts_itself_doesnt_end_the_process(tmp_path):
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"branch": ["A", None], "op": ["commit"] * 2}), path)
    optional, required = (b"\x25" + kind + b"\x18\x06branch" for kind in (b"\x02", b"\x00"))
    assert optional in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(optional, required))
    result = subprocess.run([sys.executable, "-m", "auditor", "check", path], capture_output=True, text=True)
    assert (result.returncode, "t.parquet" in result.stderr) == (2, True)
