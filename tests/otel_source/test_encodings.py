"""The same spans as exporters and people save them, and damaged ones."""

import base64
import gzip
import json
import random
import re

import pytest

from auditor.sources.otel import exports
from tests.otel_source.support import MAPPING, inferred, mutated, told
from tests.support.notation import SHARED, check_json, needs_shared

FINDINGS = ["lost-update inferred A budget", "non-serializable inferred"]


@pytest.fixture
def race(app):
    root, a, b = app.rivals()
    root.set_attributes({"nan": float("nan"), "big": 2**53 + 1, "list": [1, 2]})
    app.lose_an_update(a, b)
    app.end(root)
    return app


def documents(text):
    return [json.loads(line) for line in text.splitlines()]


def one_document(text):
    return {"resourceSpans": [group for export in documents(text) for group in export["resourceSpans"]]}


def in_base64(text):
    return re.sub(r'(?<=Id":")\w+', lambda match: base64.b64encode(bytes.fromhex(match[0])).decode(), text)


def structured(text):
    """Arguments as a kvlistValue, not as JSON text."""
    exports = one_document(text)
    for span in (s for group in exports["resourceSpans"] for s in group["scopeSpans"][0]["spans"]):
        for pair in span["attributes"]:
            if pair["key"] == "gen_ai.tool.call.arguments":
                pair["value"] = {
                    "kvlistValue": {
                        "values": [
                            {
                                "key": name,
                                "value": {"stringValue" if name == "key" else "intValue": str(value)},
                            }
                            for name, value in json.loads(pair["value"]["stringValue"]).items()
                        ]
                    }
                }
    return json.dumps(exports)


SAVINGS = {
    "as exported": lambda text: text,
    "base64 ids": in_base64,
    "upper-case ids": lambda text: re.sub(r'(?<=spanId":")\w+', lambda match: match[0].upper(), text),
    "structured content": structured,
    "pretty": lambda text: json.dumps(one_document(text), indent=2),
    "pretty, back to back": lambda text: "\n".join(json.dumps(it, indent="\t") for it in documents(text)),
    "an array": lambda text: json.dumps(documents(text), indent=2),
    "an array, a batch a line": lambda text: "[\n" + ",\n".join(text.splitlines()) + "\n]",
    "BOM, CRLF and blank lines": lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n\r\n"),
    "indented": lambda text: "".join(f"  {line}  \n" for line in text.splitlines()),
    "reversed": lambda text: "\n".join(reversed(text.splitlines())),
    "half a character": lambda text: text.replace('"invoke_agent root"', '"\\ud83d"'),
    "null for what is absent": lambda text: text.replace('"kind":', '"events":null,"kind":'),
    "sent twice": lambda text: text + text,
    "among metrics": lambda text: '{"resourceMetrics":[]}\n' + text,
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_otlp_however_it_is_saved(race, saving):
    path = race.save()
    path.write_text(SAVINGS[saving](path.read_text()))
    report, status = race.audit(MAPPING, path)
    assert (status, told(report)) == (1, FINDINGS)


@pytest.mark.parametrize("code", ["2", '"2"', '"STATUS_CODE_ERROR"'])
def test_each_spelling_of_an_error(app, code):
    agent = app.agent("A")
    app.put(agent, "k", 1)
    app.end(agent, failed=True)
    path = app.save()
    path.write_text(path.read_text().replace('"code":2', f'"code":{code}'))
    assert told(app.audit(MAPPING, path)[0]) == ["unfinished-branch proven A"]


def test_console_output_among_the_programs_own(race):
    path = race.save("out.txt", console=True)
    path.write_text("starting\n" + path.read_text().replace("\n}\n", "\n}\n[INFO] {'step': 1}\n"))
    report, status = race.audit(MAPPING, path)
    assert (status, told(report)) == (1, FINDINGS)
    assert report["coverage"]["skipped"]["lines that are not spans"] == 8


def test_a_trace_spread_over_files_of_several_encodings(race):
    is_tool = lambda span: span.name.startswith("execute_tool")  # noqa: E731
    agents = race.save("agents.txt", lambda span: not is_tool(span), console=True)
    tools = race.folder / "tools.jsonl.gz"
    tools.write_bytes(gzip.compress(race.save(keep=is_tool).read_bytes()))
    assert told(race.audit(MAPPING, agents, tools)[0]) == FINDINGS


def test_evidence_points_into_a_pretty_printed_document(race):
    path = race.save()
    path.write_text(SAVINGS["pretty"](path.read_text()))
    lines = path.read_text().splitlines()
    evidence = race.audit(MAPPING, path)[0]["findings"][0]["evidence"]
    assert len({event["line"] for event in evidence}) == len(evidence)
    assert all('"spanId"' in lines[event["line"] - 1] for event in evidence)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"ab', "cut short"),
        ('{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"x"}]}]}]}', "missing required field"),
        ('{"spanId":"ab","startTime":1}', "not a span"),
        ('{"resourceSpans":[],"x":' + "[" * 100_000 + "]" * 100_000 + "}", "nested too deeply"),
        ('log: {"resourceSpans":[]}', "mixed with other text"),
    ],
    ids=range(5),
)
def test_a_bad_line_is_named_and_the_rest_is_audited(race, bad, cause):
    path = race.save()
    first, *rest = path.read_text().splitlines()
    path.write_text("\n".join([first, bad, *rest]))
    report, status = race.audit(MAPPING, path)
    (problem,) = report["problems"]
    assert (status, problem["line"], told(report)) == (2, 2, FINDINGS)
    assert cause in problem["cause"]


def test_a_document_past_the_limit_is_refused(race, monkeypatch):
    monkeypatch.setattr(exports, "MAX_DOCUMENT_BYTES", 1 << 20)
    path = race.save()
    path.write_text('{"resourceSpans":[' + " " * (3 << 20) + "]}")
    report, status = race.audit(MAPPING, path)
    assert (status, report["problems"][0]["line"]) == (2, 1)
    assert "is over" in report["problems"][0]["cause"]


@pytest.mark.parametrize("console", [False, True])
def test_a_file_cut_anywhere_is_never_clean(race, console):
    path = race.save(console=console)
    whole = path.read_bytes()
    for length in random.Random(1).sample(range(len(whole)), 25):
        path.write_bytes(whole[:length])
        assert race.audit(MAPPING, path)[1] != 0, length


def test_fuzzed_spans_give_a_report(race):
    path, rng = race.save(), random.Random(2)
    text = path.read_text()
    statuses = set()
    for _ in range(40):
        path.write_text(json.dumps(mutated(one_document(text), rng)))
        statuses.add(check_json(path, "--config", race.config(), "--input-format", "otel")[1])
    assert statuses >= {1, 2}


@needs_shared
def test_each_public_export_gives_what_its_truth_says(app):
    exports = SHARED / "exports"
    mapping = inferred(exports / "otel/agents.otlp.jsonl").replace("# discarded", "discarded")
    rows = [line.split("\t") for line in (exports / "expected.tsv").read_text().splitlines()]
    rows = [(name, expected) for name, expected, _ in rows if name.startswith("otel/")]
    assert len(rows) == 7
    for name, expected in rows:
        own = inferred(exports / name) if "openinference" in name else mapping
        report, status = app.audit(own, exports / name)
        allowed = {"error": [1], "flagged": [1], "inconclusive": [3], "not-clean": [1, 3], "no-error": [0, 3]}
        assert status in allowed[expected], name
        if expected == "error":
            found = told(report, "lost-update", "phantom-commit")
            assert found == ["lost-update inferred A budget", "phantom-commit inferred winner plan"]
