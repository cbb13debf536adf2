"""What an audit really takes of the machine, as the system counts it."""

import platform
import re
import subprocess
import sys

import polars as pl
import pyarrow.feather
import pytest

from auditor.events.table import combine
from tests.support.notation import run_cli
from tests.support.reporting import SAMPLES

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it reads /proc, and asks glibc")

_PRELUDE = """
import atexit, re, sys
def megabytes(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
"""


def measured(code, *arguments):
    """The number that the code prints to standard error, and what it prints to standard output."""
    result = subprocess.run(
        [sys.executable, "-c", _PRELUDE + code, *map(str, arguments)], capture_output=True, text=True
    )
    return float(result.stderr), result.stdout


def after_command(expression, *arguments):
    code = f"atexit.register(lambda: print({expression}, file=sys.stderr)); import auditor.__main__"
    return measured(code, *arguments)


def test_one_long_run_stays_under_a_limit_that_it_would_pass(tmp_path):
    path = tmp_path / "long.jsonl"
    run_cli("simulate", "-o", path, "--events", 2_200_000, "--fault", "all", "--faults-per-run", 100)
    (unlimited, whole), (limited, cut) = (
        after_command("megabytes('VmHWM')", "check", path, "--output-format", "json", "--jobs", 2, *flags)
        for flags in ([], ["--memory-limit", "700MB"])
    )
    assert limited < 700 < unlimited
    assert cut == whole and "phantom-commit" in whole


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "runs.jsonl"
    run_cli("simulate", "-o", path, "--runs", 4000)
    text = dict.fromkeys(["run", "ts", "branch", "op", "parent", "source", "key", "id", "value"], pl.String)
    events = pl.read_ndjson(path, schema=text | {"seq": pl.Int64, "version": pl.Int64})
    return pl.concat([events.with_columns(pl.col("run") + f"-{copy}") for copy in range(12)], rechunk=True)


def test_a_parquet_file_is_read_in_batches_that_fit(table, tmp_path):
    table.write_parquet(tmp_path / "runs.parquet")
    peak, said = after_command("megabytes('VmHWM')", "validate", tmp_path, "--memory-limit=430MB", "--jobs=2")
    assert f"valid: {table.height:,} events" in said
    assert peak < 430


def test_an_arrow_batch_that_doesnt_fit_is_refused_before_it_is_read(table, tmp_path):
    pyarrow.feather.write_feather(table.to_arrow(), tmp_path / "runs.arrow", chunksize=table.height)
    result = run_cli("validate", tmp_path, "--memory-limit", "600MB")
    assert (result.exit_code, "runs.arrow: its record batches don't fit" in result.stderr) == (2, True)
    enough = re.search(r"over (\d+MB)", result.stderr)[1]
    assert run_cli("validate", tmp_path, "--memory-limit", enough).exit_code == 0


def test_freed_columns_go_back_to_the_system():
    code = """
import numpy as np
from auditor.core.allocator import release_memory
np.ones(30 << 20, np.uint8)  # From here on, smaller arrays come from the heap.
columns, last = [np.ones(20 << 20, np.uint8) for _ in range(10)], np.ones(1 << 20)
before = megabytes("VmRSS")
del columns
release_memory()
print(before - megabytes("VmRSS"), file=sys.stderr)
"""
    assert measured(code)[0] > 150


def test_jobs_bounds_the_threads_of_polars_too(monkeypatch):
    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)
    pool = "sys.modules['polars'].thread_pool_size()"
    for jobs in (1, 3):
        assert after_command(pool, "check", SAMPLES / "counter-gap.jsonl", "--jobs", jobs)[0] == jobs


def test_a_part_is_no_copy_where_a_field_is_first_logged_late():
    tables = [pl.DataFrame({"seq": range(1000)}) for _ in range(4)]
    tables[-1] = tables[-1].with_columns(pl.Series("pinned", [True] * 1000))
    part = combine(tables)

    def address(column):
        return column.to_numpy(allow_copy=False).ctypes.data

    assert list(map(address, part["seq"].get_chunks())) == [address(table["seq"]) for table in tables]
    assert part["pinned"].to_list() == [None] * 3000 + [True] * 1000
