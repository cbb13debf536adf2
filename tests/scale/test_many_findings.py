"""Findings and suspects that outgrow their share of memory wait on disk."""

import tempfile

import pytest

import auditor
from auditor.core.notation import parse_events
from auditor.reports.formats import all_formats
from tests.support.notation import run_cli, write_jsonl

SETTINGS = """
[[suppress]]
rule = "lost-update"
run = "*1"
reason = "accepted"
"""
LOST_UPDATE = (
    "A read k version=1; B read k version=1; A write k version=2; A commit; B write k version=3; B commit"
)
TAINT = "A write k version=1; B read k version=1; A rollback; B write j version=1; B commit"
TAINT += "".join(f"; C{each} read j version=1; C{each} commit" for each in range(12))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Runs come in another order than that of their names, and half of them are in the baseline."""
    folder = tmp_path_factory.mktemp("findings")
    runs = [parse_events((LOST_UPDATE, TAINT)[each % 3 == 0], f"r{each * 7 % 300}") for each in range(300)]
    write_jsonl(folder / "t.jsonl", [event for run in runs for event in run])
    earlier = write_jsonl(folder / "earlier.jsonl", [event for run in runs[::2] for event in run])
    run_cli("check", earlier, "--report", folder / "b.json")
    (folder / "auditor.toml").write_text(SETTINGS + '[keys."*"]\nshared = false\n')
    return folder


@pytest.fixture
def spools(monkeypatch):
    """The temporary files that are opened for the report's lists."""
    opened, real = [], tempfile.TemporaryFile

    def spy(**options):
        opened.extend([] if options else ["spool"])
        return real(**options)

    monkeypatch.setattr(tempfile, "TemporaryFile", spy)
    return opened


@pytest.mark.parametrize("match", [None, "signature", "id"])
def test_each_format_is_the_same_bytes(folder, tmp_path, spools, match):
    def reports(*flags):
        files = [tmp_path / f"report{each.endings[0]}" for each in all_formats().values()]
        flags += ("--baseline", folder / "b.json", "--baseline-match", match) if match else ()
        flags += tuple(word for file in files for word in ("--report", file))
        result = run_cli("check", folder / "t.jsonl", "--config", folder / "auditor.toml", *flags)
        return result.exit_code, result.output, [file.read_bytes() for file in files]

    in_memory = reports()
    assert (in_memory[0], spools) == (0 if match == "signature" else 1, [])
    assert reports("--memory-limit", "300kB") == in_memory
    assert len(spools) >= 5


def test_the_api_gives_lists_or_says_what_they_need(folder, spools, monkeypatch):
    def audit(**settings):
        return auditor.audit(folder / "t.jsonl", folder / "auditor.toml", **settings)

    known = {"baseline": str(folder / "b.json")}
    assert audit(memory_limit="300kB", **known) == audit(**known)
    assert spools
    monkeypatch.setattr("auditor.config.memory._ALWAYS_ALLOWED", 1 << 20)
    with pytest.raises(auditor.AuditorError, match=r"700 findings and 1,500 suspects don't fit.*over 478MB"):
        audit(memory_limit="300kB")


def test_a_baseline_that_does_not_fit_is_refused_and_its_short_form_is_not(folder, tmp_path, monkeypatch):
    log, short = write_jsonl(tmp_path / "t.jsonl", LOST_UPDATE), tmp_path / "b.baseline.json"
    run_cli("check", folder / "earlier.jsonl", "--config", folder / "auditor.toml", "--report", short)
    monkeypatch.setattr("auditor.config.memory._ALWAYS_ALLOWED", 100_000)
    refused = run_cli("check", log, "--memory-limit", "1MB", "--baseline", folder / "b.json")
    assert (refused.exit_code, ".baseline.json" in refused.stderr) == (2, True)
    assert run_cli("check", log, "--memory-limit", "1MB", "--baseline", short).exit_code == 0
