"""Calls as they happened: in envelopes, at the same time, and against mappings that don't fit them."""

import json
import random

import pytest

from tests.otel_source.support import MAPPING, blockers, told

SELL = """
[[otel.tools.sell]]
op = "read"
key = "{arguments.key}"
value = "{result.old}"
[[otel.tools.sell]]
op = "write"
key = "{arguments.key}"
value = "{result.new}"
"""
SHARED = '[keys."*"]\nshared = true\n'


def message(content):
    return {"content": content, "type": "tool", "tool_call_id": "c", "status": "success"}


ENVELOPES = {
    "LangChain": lambda it: json.dumps({"type": "tool", "data": message(json.dumps(it))}),
    "OpenLLMetry": lambda it: json.dumps(
        {"output": {"lc": 1, "type": "constructor", "kwargs": message(json.dumps(it))}, "kwargs": {}}
    ),
    "MCP": lambda it: json.dumps({"content": [{"type": "text", "text": json.dumps(it)}], "isError": False}),
    "blocks": lambda it: json.dumps([{"json": it}]),
    "a function's response": lambda it: json.dumps({"id": "1", "name": "get", "response": it}),
    "Python's dict": repr,
    "a dataclass": lambda it: f"Entry(value={it['value']}, at=datetime.date(2026, 1, 31))",
    "a Pydantic model": lambda it: f"note='a b=c' value={it['value']}",
}


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_a_result_is_taken_out_of_its_envelope(app, envelope):
    agent = app.agent("A")
    app.put(agent, "k", 5)
    span = app.start_tool(agent, "get", key="k")
    span.set_attribute("gen_ai.tool.call.result", ENVELOPES[envelope]({"value": 5}))
    app.end(span, agent)
    assert app.audit()[1] == 0


def test_a_path_may_go_through_the_envelope(app):
    agent = app.agent("A")
    app.put(agent, "k", 5)
    app.tool(
        agent, "get", {"output": {"value": 5}, "kwargs": {}}, input_str="k", inputs={"key": "k"}, kwargs={}
    )
    app.end(agent)
    mapping = MAPPING.replace("arguments.key|arguments", "arguments.inputs.key").replace(
        "result.", "result.output."
    )
    assert app.audit(mapping)[1] == 0


def test_python_text_is_never_run(app, tmp_path):
    agent = app.agent("A")
    span = app.start_tool(agent, "get", key="k")
    span.set_attribute("gen_ai.tool.call.result", f"{{'value': open({str(tmp_path / 'made')!r}, 'w')}}")
    app.end(span, agent)
    app.audit()
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("apart", [False, True])
def test_overlapping_updates_are_clean_if_and_only_if_none_is_lost(app, seed, apart):
    """Each takes effect at a random moment of its span, under one agent or in traces of their own."""
    rng, is_racing = random.Random(seed), seed % 2
    agents = [app.agent("A") for _ in range(6)] if apart else [app.agent("A")] * 6
    steps = [call for call in range(6) for _ in range(3)]
    rng.shuffle(steps)
    spans, total, olds, done = {}, 100, {}, set()
    for call in steps:
        if call not in spans:
            spans[call], olds[call] = app.start_tool(agents[call], "sell", key="k"), total
        elif call in done:
            app.end(spans[call])
        else:
            olds[call] = olds[call] if is_racing else total
            total = olds[call] - 2**call
            spans[call].set_attribute(
                "gen_ai.tool.call.result", json.dumps({"old": olds[call], "new": total})
            )
            done.add(call)
    app.end(*set(agents))
    assert app.audit(SHARED + SELL)[1] == (total != 100 - 63)


def test_calls_on_other_keys_stay_with_their_agent(app):
    root, a, b = app.rivals()
    app.end(*[app.start_tool(a, "get", {"value": 1}, key=key) for key in "xy"])
    app.put(b, "x", 2)
    app.end(*[app.start_tool(a, "put", key=key, value=3) for key in "xy"])
    app.end(a, b, root)
    assert told(app.audit()[0], "lost-update") == ["lost-update inferred A x"]


def test_nodes_that_each_run_one_of_a_models_calls_are_no_rivals(app):
    root, a, b = app.rivals()

    def step(number, act):
        metadata = json.dumps({"langgraph_node": "tools", "langgraph_step": number})
        nodes = [
            app.start("tools", a, {"openinference.span.kind": "CHAIN", "metadata": metadata}) for _ in "xy"
        ]
        for node, key in zip(nodes, "xy", strict=True):
            act(node, key, number)
        app.end(*nodes)

    step(1, app.get)
    app.put(b, "x", 2)
    step(3, app.put)
    app.end(a, b, root)
    assert told(app.audit()[0], "lost-update") == ["lost-update inferred A x"]


def test_two_writes_at_once_from_one_read_lose_an_update(app):
    agent = app.agent("A")
    app.get(agent, "k", 100)
    app.end(*[app.start_tool(agent, "put", key="k", value=value) for value in (90, 70)])
    app.end(agent)
    report, status = app.audit()
    assert (status, len(told(report, "lost-update"))) == (1, 1)


def test_a_read_beside_the_agents_own_write_is_no_fault(app):
    root, a, b = app.rivals()
    app.get(a, "k", 100)
    app.end(app.start_tool(a, "put", key="k", value=90), app.start_tool(a, "get", {"value": 90}, key="k"))
    app.end(a)
    app.get(b, "k", 90)
    app.put(b, "k", 80)
    app.end(b, root)
    assert app.audit()[1] == 0


def test_spans_whose_calls_interleave_are_concurrent(app):
    agent = app.agent("A")
    app.lose_an_update(app.start("task", agent), app.start("task", agent))
    app.end(agent)
    assert app.audit()[1] == 1


@pytest.mark.parametrize(
    ("wrong", "right", "hint"),
    [
        ('"{arguments.key}"', '"notes/{arguments.key}"', "notes/{arguments.key} of put"),
        ('"{result.value}"', '"{result}"', "{result} of get"),
        ('"{arguments.value}"', '"{arguments.key}"', "{arguments.key} of put"),
    ],
)
def test_a_mapping_that_does_not_fit_is_inconclusive(app, wrong, right, hint):
    root, a, b = app.rivals()
    for agent, old in ((a, 100), (b, 90)):
        app.get(agent, "budget", old)
        app.put(agent, "budget", old - 10)
        app.end(agent)
    app.end(root)
    report, status = app.audit(MAPPING.replace(wrong, right))
    assert status == 3
    assert any(hint in gap["fix"] for gap in report["coverage"]["gaps"] if gap["inconclusive"])


def test_tools_of_different_stores_need_not_meet(app):
    agent = app.agent("A")
    app.get(agent, "weather", 1)
    app.put(agent, "report", 2)
    app.end(agent)
    assert [app.audit(mapping)[1] for mapping in (MAPPING, MAPPING + 'store = "reports"')] == [3, 0]


@pytest.mark.parametrize(
    ("limit", "operation", "status"),
    [
        ("max_events", "invoke_agent", 3),
        ("max_span_attributes", "invoke_agent", 3),
        ("max_span_attributes", "chat", 0),
    ],
)
def test_what_the_sdk_dropped_blocks_clean(app, limit, operation, status):
    app.restart(**{limit: 5})
    agent = app.agent("A")
    app.put(agent, "k", 1)
    # The operation is among the first five and the last five: versions of the SDK keep either.
    attributes = dict.fromkeys("abcd", 1) | {"gen_ai.operation.name": operation} | dict.fromkeys("efgh", 1)
    span = app.start("step", agent, attributes)
    for _ in range(9):
        span.add_event("token")
    app.end(span, agent)
    report, found = app.audit()
    assert (found, "dropped" in blockers(report)) == (status, status == 3)


@pytest.mark.parametrize(("winner", "status"), [("A", 0), ("B", 1), ("nobody", 3)])
def test_a_judges_result_discards_the_rivals(app, winner, status):
    root = app.agent("root")
    earlier = app.agent("planner", root)
    app.put(earlier, "goal", "go")
    app.end(earlier)
    a, b = app.agent("A", root), app.agent("B", root)
    app.get(a, "goal", "go")
    app.put(a, "plan", "draft")
    app.get(b, "plan", "draft")
    app.end(a, b)
    app.tool(root, "judge", {"best": winner})
    app.end(root)
    judge = '[otel.tools.judge]\nop = "select"\nbranch = "{result.best}"\nrivals = "discarded"'
    assert app.audit(MAPPING + judge)[1] == status


def test_long_values_are_compared_by_their_digests(app):
    root, a, b = app.rivals()
    value = {f"field{number}": "x" * 50 for number in range(50)}
    app.put(a, "k", value)
    app.get(b, "k", dict(reversed(value.items())))
    app.end(a, failed=True)
    app.end(b, root)
    report, _ = app.audit('[otel]\ndiscarded = { status = "error" }' + MAPPING)
    assert told(report, "phantom-commit") == ["phantom-commit inferred B k"]
