"""Transcripts as they lie on disks: copied, cut, renamed, and among other files."""

import gzip
import json
import random
import re
import shutil

import pytest

import auditor
from auditor.sources.transcripts import reading, tables
from tests.support.notation import SHARED, check_json, needs_shared, run_cli
from tests.worktrees.shop import Claude, Codex

LOST = [("rollback-overwrite", "price.py", "proven")]


@pytest.fixture
def incident(shop):
    one, other = Claude(shop, "Raise the SECRET-task."), Codex(shop, "Tidy SECRET-up.")
    one.read("price.py")
    one.edit("price.py", "= 20", "= 21  # SECRET-line")
    other.run("TOKEN=SECRET-token git checkout .")
    other.done()
    one.read("price.py")
    one.done()
    return one, other


def records(agent):
    return [json.loads(line) for line in agent.path.read_text().splitlines()]


def save(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def test_the_terminal_names_the_agents_the_time_and_the_command(shop, incident):
    told = run_cli("check", shop.logs).stdout
    expected = ["Claude Code", "Codex", "Raise the SECRET-task.", "2026-04-14", "09:00:09", "git checkout ."]
    assert [each for each in [*expected, *(agent.id for agent in incident)] if each not in told] == []


@pytest.mark.parametrize("report_format", ["sarif", "junit", "markdown", "html"])
def test_uploaded_reports_hold_no_prompt_command_or_content(shop, incident, report_format):
    report = run_cli("check", shop.logs, "--output-format", report_format).stdout
    assert "rollback-overwrite" in report
    assert "SECRET" not in report


def test_a_converted_trace_gives_the_same_finding_and_patch(shop, incident, tmp_path):
    (finding,) = shop.report().findings
    patch = shop.patch(finding)
    run_cli("convert", shop.logs, "-o", tmp_path / "trace.jsonl")
    shop.logs = tmp_path / "trace.jsonl"
    assert [each.id for each in shop.report().findings] == [finding.id]
    assert "SECRET-line" in patch == shop.patch(finding)


def test_companion_files_are_passed_over(shop, incident):
    for name, text in {
        "a/subagents/agent-a1.meta.json": '{"agentType":"Explore"}',
        "a/tool-results/toolu_1.txt": '{"branch":"A","op":"nonsense"}\n',
        "a/tool-results/toolu_2.json": incident[0].path.read_text()[:900],
        "memory/notes.txt": "branch,op\n",
        "sessions-index.json": '{"version":1,"entries":[]}',
        "history.jsonl": '{"display":"Work.","timestamp":1}\n',
        f"{shop.new_id()}.jsonl": "",
        "ab/0/prompt.txt": "",
        "ab/1/prompt.txt": "What is this?\n" + incident[0].path.read_text(),
        "ab/0/metadata.json": '{"checkpoint_id":"ab"}',
        "ab/0/transcript.jsonl": '{"v":1,"agent":"codex","type":"user"}\n',
    }.items():
        (shop.logs / name).parent.mkdir(parents=True, exist_ok=True)
        (shop.logs / name).write_text(text)
    assert shop.found() == LOST
    assert shop.report(ignore=["rollback-overwrite"]).verdict == "clean"


def test_another_tools_transcript_is_named_and_is_not_clean(shop):
    Claude(shop).read("price.py")
    (shop.logs / "full.jsonl").write_text(json.dumps({"sessionId": "1", "projectHash": "2"}, indent=2))
    report = shop.report()
    assert report.verdict == "inconclusive"
    assert "Gemini CLI" in report.coverage.gaps[0].missing


def test_a_log_that_holds_a_transcripts_record_as_a_value_is_no_transcript(tmp_path):
    value = {"parentUuid": None, "isSidechain": False, "sessionId": "1"}
    save(tmp_path / "log.jsonl", [{"branch": "A", "op": "write", "key": "k", "value": value}])
    assert [each.rule for each in auditor.audit(tmp_path).findings] == ["unfinished-branch"]


SPELLINGS = {
    "cut last line": lambda text: text + text.splitlines()[0][:90],
    "unknown records": lambda text: text + '{"type":"new"}\n{"type":"x","cwd":7,"payload":{"call_id":7}}\n',
    "other results": lambda text: text.replace('"startLine":1', '"startLine":"one"'),
    "reversed": lambda text: "\n".join(
        json.dumps(dict(reversed(json.loads(each).items()))) for each in text.splitlines()
    ),
    "resumed on one line": lambda text: text.replace("\n", "", 2),
    "half a character": lambda text: text.replace("Done.", "\\ud83d").replace("Chunk", "\\ude00"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
    "indented": lambda text: "".join(json.dumps(json.loads(each), indent=2) for each in text.splitlines()),
    "sorted": lambda text: "\n".join(
        json.dumps(json.loads(each), sort_keys=True) for each in text.splitlines()
    ),
    "array": lambda text: "[" + ",".join(text.splitlines()) + "]",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(shop, incident, spelling):
    for agent in incident:
        text = SPELLINGS[spelling](agent.path.read_text())
        agent.path.with_suffix(".log.gz").write_bytes(gzip.compress(text.encode()))
        agent.path.unlink()
    assert shop.found() == LOST
    assert not [gap for gap in shop.report().coverage.gaps if gap.inconclusive]


def test_paths_on_windows(shop, incident):
    for agent in incident:
        text = agent.path.read_text().replace(f"{shop.tree}/", "c:\\\\work\\\\shop\\\\")
        top = "C:/work/shop" if isinstance(agent, Codex) else "C:\\\\work\\\\shop"
        agent.path.write_text(text.replace(str(shop.tree), top))
    assert (shop.found(), shop.report().findings[0].run) == (LOST, "C:/work/shop")


def test_a_damaged_line_is_named_and_is_not_clean(shop, tool):
    agent = tool(shop)
    agent.read("price.py")
    lines = agent.path.read_text().splitlines(keepends=True)
    agent.path.write_text("".join(lines) + lines[-1][:50] + "\n" + lines[-1])
    report = shop.report()
    assert report.verdict == "inconclusive"
    assert f"{agent.path}:{len(lines) + 1}" in report.coverage.gaps[0].missing


def test_growing_copies_count_once(shop, incident):
    events = shop.report().summary.events
    for agent in incident:
        for size in range(1, len(records(agent))):
            save(shop.logs / f"0-{agent.id}-{size}.jsonl", records(agent)[:size])
    assert (shop.found(), shop.report().summary.events) == (LOST, events)


def test_processes_read_as_one_does(shop, incident, monkeypatch):
    monkeypatch.setattr(reading, "_TASK_BYTES", 1)
    monkeypatch.setattr(reading, "_TASKS_FOR_A_PROCESS", 1)
    assert shop.report(jobs=2) == shop.report(jobs=1)


def test_contents_that_waited_on_disk_give_the_same_report(shop, incident, monkeypatch):
    expected = shop.report()
    monkeypatch.setattr(tables, "_PILE_BYTES", 1)
    monkeypatch.setattr(tables, "_TABLE_BYTES", 1000)
    monkeypatch.setattr(reading, "_EVENT_BYTES", 0)
    monkeypatch.setattr(reading, "usable_memory", lambda config: 6)
    assert shop.report() == expected


def test_more_calls_than_fit_are_refused_with_the_limit_that_they_need(shop, incident, monkeypatch):
    monkeypatch.setattr(reading, "_EVENT_BYTES", 100 << 20)
    (problem,) = shop.report(memory_limit="500MB").problems
    assert "so none was audited" in problem.cause
    assert shop.report(memory_limit=re.search(r"\d+MB", problem.fix)[0]) == shop.report(memory_limit="99GB")


def test_a_fork_of_claude_code_may_discard_the_work_that_it_remembers(shop):
    original = Claude(shop)
    original.edit("price.py", "= 20", "= 21")
    original.done()
    fork = Claude(shop)
    save(fork.path, [record | {"sessionId": fork.id} for record in records(original)] + records(fork))
    fork.run("git diff && git checkout .")
    assert shop.found() == []


@pytest.mark.parametrize("has_parents_file", [True, False])
def test_the_history_that_a_fork_of_codex_restamps_did_not_happen_again(shop, has_parents_file):
    parent = Codex(shop)
    parent.run("git checkout .")
    one = Claude(shop)
    one.edit("price.py", "= 20", "= 21")
    child = Codex(shop, parent=parent)
    first, *rest = records(child)
    copies = [record | {"timestamp": first["timestamp"]} for record in records(parent)]
    save(child.path, [first, *copies, *rest])
    child.read("ship.py")
    one.done()
    if not has_parents_file:
        parent.path.unlink()
    assert shop.found() == []


@pytest.mark.parametrize(("isolation", "found"), [(None, LOST), ("worktree", [])])
def test_a_subagent_that_is_only_mirrored(shop, isolation, found):
    parent = Claude(shop)
    parent.edit("price.py", "= 20", "= 21")
    spawn = parent.ask("Task", description="Tidy up", prompt="Long words.", isolation=isolation)
    child = Claude(shop, parent=parent)
    child.run("git diff && git checkout .")
    for record in records(child):
        data = {"type": "agent_progress", "agentId": record["agentId"], "message": record}
        parent.log(
            {
                "type": "progress",
                "cwd": record["cwd"],
                "sessionId": parent.id,
                "data": data,
                "parentToolUseID": spawn,
            }
        )
    child.path.unlink()
    assert shop.found() == found
    assert ("Tidy up" in run_cli("check", shop.logs).stdout) == bool(found)


@pytest.mark.parametrize(
    "refusal",
    ["The user doesn't want to proceed with this tool use.", "<tool_use_error>Sibling tool call errored"],
)
def test_a_refused_call_changes_nothing(shop, refusal):
    one, other = Claude(shop), Claude(shop)
    one.edit("price.py", "= 20", "= 21")
    other.answer(other.ask("Bash", command="git reset --hard"), refusal, is_error=True)
    other.answer(
        other.ask("Write", file_path=str(shop.tree / "price.py"), content=""), refusal, is_error=True
    )
    one.done()
    assert shop.found() == []


def _polled(agent):
    agent.answer(
        agent.ask("exec_command", cmd="git restore ."), "Process running with session ID 7\nOutput:\n"
    )
    agent.answer(agent.ask("write_stdin", session_id=7), "Process exited with code 0\nOutput:\n")


def _old_shell(agent):
    call = agent.ask("shell", command=["bash", "-lc", "git restore ../price.py"], workdir="web")
    agent.answer(call, json.dumps({"output": "", "metadata": {"exit_code": 0}}))


def _code_mode(agent):
    script = (
        """const r = await tools.exec_command({ why: "cmd: 'ls',", cmd: "git restore \\"price.py\\"" });"""
    )
    agent.record("response_item", type="custom_tool_call", name="exec", input=script, call_id="call_1")
    agent.answer("call_1", [{"type": "input_text", "text": "Script completed\nOutput:\n"}])


def _item(agent):
    item = {"type": "CommandExecution", "id": "exec-1", "command": ["git", "restore", "."], "exit_code": 0}
    agent.record("event_msg", type="item_completed", item=item | {"cwd": agent.folder.as_uri()})


@pytest.mark.parametrize("discard", [_polled, _old_shell, _code_mode, _item])
def test_the_ways_in_which_codex_logs_a_command(shop, discard):
    one, other = Codex(shop), Codex(shop)
    change = {
        "type": "update",
        "unified_diff": "@@ -1,2 +1,2 @@\n-TAX_RATE_PERCENT = 20\n+TAX_RATE = 21\n \n",
    }
    one.record(
        "event_msg", type="patch_apply_end", call_id="exec-2", success=True, changes={"price.py": change}
    )
    discard(other)
    one.read("price.py")
    assert shop.found() == LOST
    shop.recover()
    assert shop.text("price.py").startswith("TAX_RATE = 21\n\n")


def _mutated(rng, value):
    """One part is replaced, somewhere inside."""
    if isinstance(value, dict) and value and rng.random() < 0.85:
        key = rng.choice(list(value))
        return value | {key: _mutated(rng, value[key])}
    if isinstance(value, list) and value and rng.random() < 0.85:
        return [_mutated(rng, value[0]), *value[1:]]
    if isinstance(value, str) and rng.random() < 0.6:
        cut = rng.randrange(len(value) + 1)
        return value[:cut] + rng.choice(["", "\0", "../", "'", "\n", "{}", "$(", "\ud83d", "²", " -", value])
    return rng.choice([None, "", "/", -1, 10**30, [], {}, [None], True, "0001-01-01T00:00:00Z"])


def fuzz(shop, seeds):
    one, other = Claude(shop), Codex(shop)
    for agent, sibling in ((one, other), (other, one)):
        agent.write("new.py", "first = 1\n")
        agent.read("price.py")
        agent.edit("price.py", "= 20", "= 21")
        sibling.run(
            "git status && git diff; git stash -u; make test; git stash pop; git checkout -- price.py"
        )
        sibling.run("cat > new.py <<EOF\nsecond = 2\nEOF\ngit add . && git commit -m x; rm new.py")
        agent.read("price.py")
    whole = {agent.path: records(agent) for agent in (one, other)}
    for seed in seeds:
        rng = random.Random(seed)
        for path, own in whole.items():
            save(path, [_mutated(rng, each) if rng.random() < 0.25 else each for each in own])
        report, status = check_json(shop.logs)
        assert status == auditor.core.vocabulary.EXIT_STATUS[report["verdict"]], seed
        for finding in report["findings"][:1]:
            assert "bug in auditor" not in run_cli("explain", shop.logs, "--finding", finding["id"]).stderr


def test_no_damage_to_records_crashes_it(shop):
    fuzz(shop, range(20))


@pytest.mark.parametrize(
    "script",
    [
        "a && " * 5000 + "b",
        "(" * 5000,
        "cat <<A " * 500,
        "for a in 1 2 3 4 5 6; do " * 30 + "x" + "; done" * 30,
    ],
)
def test_a_script_past_the_limits_is_only_an_unknown_program(shop, script):
    agent = Claude(shop)
    agent.answer(agent.ask("Bash", command=script), "")
    assert [(gap.count, gap.inconclusive) for gap in shop.report().coverage.gaps] == [(1, False)]


@needs_shared
def test_a_renamed_folder_of_the_shared_cases(tmp_path):
    source = SHARED / "cases" / "coding" / "claude-checkout-wipes-sibling"
    for number, path in enumerate(source.rglob("*.jsonl")):
        shutil.copy(path, tmp_path / f"{number}.txt")
    assert [each.rule for each in auditor.audit(tmp_path).findings] == ["rollback-overwrite"]
