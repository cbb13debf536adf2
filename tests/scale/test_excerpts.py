"""One long run, or one store's runs, that are larger than the memory limit."""

import json
import random
import re

import pytest

import auditor
from auditor.core.notation import parse_events
from auditor.engine import oversized
from auditor.engine.excerpts import runs
from auditor.engine.excerpts.auditing import Room
from auditor.events import store
from tests.support.long_logs import long_log
from tests.support.notation import check_json, run_cli, write_jsonl

LEVELS = ("serializable", "strict-serializable", "snapshot-isolation", "read-committed")


def in_excerpts(monkeypatch, logs, chunk, **settings):
    """However small the scopes are, and however much context their excerpts need."""
    cut = []
    with monkeypatch.context() as patch:
        patch.setattr(store, "PART_EVENTS", chunk)
        patch.setattr(runs, "SHORT", 3)
        patch.setattr(oversized, "_is_comfortable", lambda *_: False)
        patch.setattr(oversized, "_room", lambda *_: cut.append(1) or Room(chunk, 10**9, 10**9))
        patch.setattr(oversized, "UncuttableError", ())
        report = auditor.audit(logs, **settings)
    assert cut
    return report.to_dict()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("maker", "stories", "run_count"),
    [("busy", 8, 1), ("busy", 8, 30), ("wild", 40, 1), ("wild", 40, 10), ("counted", 20, 1), ("hot", 30, 1)],
)
def test_excerpts_find_what_the_whole_does(monkeypatch, maker, stories, run_count, seed):
    events = long_log(maker, seed, stories, run_count)
    settings = {"isolation": LEVELS[seed], "keys": {"*": {"shared": True}} if seed % 2 else {}}
    whole = auditor.audit(events, **settings).to_dict()
    assert whole["findings"]
    assert in_excerpts(monkeypatch, events, len(events) // (5 + seed), **settings) == whole


def test_a_cycle_of_spawns_and_merges_alone_is_found(monkeypatch):
    events = [{"branch": "A", "op": "merge", "source": "B"}, {"branch": "B", "op": "spawn", "parent": "A"}]
    events += [{"branch": name, "op": "write", "key": name} for name in "ABABAB"] + [
        {"branch": "A", "op": "commit"}
    ]
    whole = auditor.audit(events).to_dict()
    assert "non-serializable" in {finding["rule"] for finding in whole["findings"]}
    assert in_excerpts(monkeypatch, events, 3) == whole


def test_a_spawn_still_ends_a_step_of_a_merged_winner_that_goes_on(monkeypatch):
    events = parse_events(
        "home merge helper; child spawn helper; helper read k version=0; home write k version=1; "
        "home commit; child commit"
    )
    whole = auditor.audit(events).to_dict()
    assert "non-serializable" in {finding["rule"] for finding in whole["findings"]}
    assert in_excerpts(monkeypatch, events, 2) == whole


def test_a_hold_that_an_outside_party_never_ends_reaches_every_excerpt(monkeypatch):
    takers = (f"{name} lock door; {name} release door; {name} commit" for name in "ABCDEF")
    events = parse_events("; ".join(["cron lock door external=true", *takers]))
    whole = auditor.audit(events).to_dict()
    assert [finding["rule"] for finding in whole["findings"]] == ["lock-overlap"] * 6
    assert in_excerpts(monkeypatch, events, 3) == whole


def test_what_one_event_declares_of_a_key_holds_in_every_excerpt(monkeypatch):
    events = []
    for number in range(12):
        delta = {"branch": f"b{number}", "op": "write", "key": "total", "commutes": "sum"}
        events += [delta, {"branch": f"b{number}", "op": "rollback"}]
    events[0] |= {"auditor_undo": "explicit"}
    whole = auditor.audit(events).to_dict()
    assert len(whole["findings"]) == 12
    assert in_excerpts(monkeypatch, events, 4) == whole


def simulated(path, *options):
    run_cli("simulate", "-o", path, "--events", 30_000, "--fault", "all", "--faults-per-run", 60, *options)
    return path


def transfers(count):
    """Requests that each move money between two of 300 accounts. A few work from an old balance."""
    rng, versions, events = random.Random(0), [0] * 300, []
    for request in range(count):
        event = {"run": f"request-{request}", "branch": "handler"}
        for account in rng.sample(range(300), 2):
            seen = max(versions[account] - (rng.random() < 0.003), 0)
            versions[account] += 1
            access = event | {"key": f"account/{account}"}
            events += [access | {"op": "read", "version": seen}]
            events += [access | {"op": "write", "version": versions[account]}]
        events.append(event | {"op": "rollback" if request == count - 500 else "commit"})
    return [event | {"ts": 1_800_000_000_000 + at} for at, event in enumerate(events)]


def on_hosts(events, folder, host_of):
    folder.mkdir()
    for host in range(3):
        write_jsonl(folder / f"host-{host}.jsonl", [each for each in events if host_of(each) % 3 == host])
    return folder


def lines_of(path):
    return list(map(json.loads, path.read_text().splitlines()))


def shuffled_and_repeated(folder):
    events = lines_of(simulated(folder / "t.jsonl"))
    events += events[::50]
    random.Random(0).shuffle(events)
    return write_jsonl(folder / "t.jsonl", events)


def counting_by_host(folder):
    events, counts = lines_of(simulated(folder / "t.jsonl")), [0, 0, 0]
    for event in events:
        host = len(event.get("agent", "")) % 3
        event["seq"] = counts[host] = counts[host] + 1
    return on_hosts(events, folder / "logs", lambda event: len(event.get("agent", "")))


SHAPES = {
    "one run": lambda folder: simulated(folder / "t.jsonl"),
    "one run, shuffled and partly delivered twice": shuffled_and_repeated,
    "one run on hosts that count for themselves": counting_by_host,
    "one store": lambda folder: write_jsonl(folder / "t.jsonl", transfers(8000)),
    "one store, with one counter and no times": lambda folder: on_hosts(
        [event | {"ts": None, "seq": seq} for seq, event in enumerate(transfers(8000))],
        folder / "logs",
        lambda event: int(event["run"][8:]),
    ),
    "one store, a file to a host": lambda folder: on_hosts(
        transfers(8000), folder / "logs", lambda event: int(event["run"][8:])
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_scope_over_the_limit_gives_the_same_bytes(shape, tmp_path):
    logs = SHAPES[shape](tmp_path)
    whole, cut = (
        run_cli("check", logs, "--output-format", "json", *flags)
        for flags in ([], ["--memory-limit", "12MB"])
    )
    assert run_cli("validate", logs, "--memory-limit", "12MB").exit_code == 2, "it must not fit whole"
    assert json.loads(whole.stdout)["suspects"]
    assert (cut.exit_code, cut.stdout) == (1, whole.stdout)


def test_a_scope_that_cant_be_cut_is_refused_with_the_reason_and_a_limit_that_is_enough(tmp_path):
    events = [{name: cell for name, cell in each.items() if name != "version"} for each in transfers(8000)]
    config = tmp_path / "auditor.toml"
    config.write_text('[keys."*"]\nshared = true\n')
    arguments = write_jsonl(tmp_path / "t.jsonl", events), "--config", config, "--memory-limit"
    report, status = check_json(*arguments, "12MB")
    [problem] = report["problems"]
    assert (status, report["summary"]["events"]) == (2, 0)
    assert "keys that lack numbered versions" in problem["cause"]
    assert check_json(*arguments, re.search(r"\d+MB", problem["fix"])[0])[0]["problems"] == []


def test_a_broken_lineage_in_a_scope_over_the_limit_is_named_by_its_line(tmp_path):
    events = transfers(8000)
    events.insert(100, events[100] | {"op": "spawn", "key": None, "parent": "handler"})
    report, status = check_json(write_jsonl(tmp_path / "t.jsonl", events), "--memory-limit", "12MB")
    assert (status, "t.jsonl:101 a branch is its own ancestor" in report["problems"][0]["cause"]) == (2, True)


def test_a_scope_whose_findings_dont_fit_together_gives_the_same_bytes(tmp_path):
    events = [{"run": "bystander", "branch": "A", "op": "write", "key": "other", "version": 1}]
    for pair in range(12_000):
        racers = [{"run": "race", "branch": f"b{2 * pair + each}"} for each in range(2)]
        events += [each | {"op": "read", "key": "stock", "version": 2 * pair} for each in racers]
        for version, racer in enumerate(racers, 2 * pair + 1):
            events += [racer | {"op": "write", "key": "stock", "version": version}, racer | {"op": "commit"}]
    arguments = "check", write_jsonl(tmp_path / "t.jsonl", events), "--output-format", "json"
    whole, cut = run_cli(*arguments), run_cli(*arguments, "--memory-limit", "510MB")
    assert "findings or more don't fit" in run_cli("advise", arguments[1], "--memory-limit", "510MB").stderr
    assert (cut.exit_code, cut.stdout) == (1, whole.stdout)
