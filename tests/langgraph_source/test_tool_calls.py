"""Tools that share a store, audited from the checkpointed messages alone."""

import json
import threading
import time
from contextlib import nullcontext, suppress
from uuid import uuid4

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from auditor.config import Config
from auditor.sources.langgraph import tool_spans
from auditor.sources.listing import Listing
from tests.langgraph_source.scenarios import CHAT, PATIENCE, graph, together, waiting_at
from tests.langgraph_source.support import DATA, THREAD, audit_with
from tests.otel_source.support import App
from tests.support.notation import check_json, run_cli

MAPPING = """
[keys."*"]
shared = true
[otel.tools]
get_balance = { op = "read", key = "{arguments.account}", value = "{result.balance}" }
set_balance = { op = "write", key = "{arguments.account}", value = "{arguments.balance}" }
"""
ASK = {"messages": [("user", "Deposit this")]}


def asks(name, **arguments):
    return {"messages": [AIMessage("", tool_calls=[{"id": uuid4().hex, "name": name, "args": arguments}])]}


class Bank:
    def __init__(self):
        self.balance = 100

        @tool
        def get_balance(account: str) -> dict:
            """The balance."""
            return {"account": account, "balance": self.balance}

        @tool
        def set_balance(account: str, balance: int) -> str:
            """Replaces the balance."""
            self.balance = balance
            if balance > 1000:
                raise OSError
            return "ok"

        self.tools = ToolNode([get_balance, set_balance], handle_tool_errors=False)

    def teller(self, saver, amount, think=lambda: None):
        def add(state):
            think()
            balance = json.loads(state["messages"][-1].content)["balance"]
            return asks("set_balance", account="a1", balance=balance + amount)

        look = {"look": lambda _: asks("get_balance", account="a1")}
        return graph(saver, CHAT, look, {"get": self.tools}, {"add": add}, {"set": self.tools})


def slowly(barrier, seconds):
    return lambda: (barrier.wait(PATIENCE), time.sleep(seconds))


def two_deposits(saver, locked):
    bank, lock = Bank(), threading.Lock() if locked else nullcontext()
    barrier = threading.Barrier(1 if locked else 2)

    def deposit(amount):
        with lock:
            app = bank.teller(saver, amount, slowly(barrier, amount / 50))
            app.invoke(ASK, {"configurable": {"thread_id": f"customer-{amount}"}})

    together(lambda: deposit(1), lambda: deposit(10))
    return bank.balance


def calls_in(database):
    spans = tool_spans(Listing([str(database)]).files, Config())
    return [span for span in spans if span.attributes["gen_ai.operation.name"] == "execute_tool"]


def lost_updates(report):
    return [(it["key"], it["severity"]) for it in report["findings"] if it["rule"] == "lost-update"]


@pytest.mark.parametrize("locked", [False, True])
def test_two_threads_on_one_record(locked, saver, database):
    assert (two_deposits(saver, locked) == 111) == locked
    assert check_json(database)[1] == 0
    report, status = audit_with(database, MAPPING)
    assert (status, lost_updates(report)) == ((0, []) if locked else (1, [("a1", "error")]))


@pytest.mark.parametrize("locked", [False, True])
def test_init_finds_the_mapping(locked, saver, database, tmp_path):
    two_deposits(saver, locked)
    assert run_cli("init", database, "-o", tmp_path / "inferred.toml").exit_code == 0
    assert check_json(database, "--config", tmp_path / "inferred.toml")[1] == (0 if locked else 1)


def test_langgraph_js(tmp_path):
    (tmp_path / "auditor.toml").write_text(MAPPING)
    piped = (DATA / "javascript.sqlite.gz").read_bytes()
    report, _ = check_json("-", "--config", tmp_path / "auditor.toml", stdin=piped)
    assert ("a1", "error") in lost_updates(report)


@pytest.mark.parametrize("parallel", [False, True])
def test_subgraphs_are_agents_and_their_repeated_messages_count_once(parallel, saver, database):
    bank, barrier = Bank(), threading.Barrier(1 + parallel)
    one, other = ({f"teller{n}": bank.teller(None, n, slowly(barrier, n / 50))} for n in (1, 10))
    graph(saver, CHAT, *([one | other] if parallel else [one, other])).invoke(ASK, THREAD)
    assert len(calls_in(database)) == 4
    report, status = audit_with(database, MAPPING)
    assert (status, lost_updates(report)) == ((1, [("a1", "error")]) if parallel else (0, []))


def test_a_request_lasts_through_its_interrupt(saver, database):
    bank = Bank()
    careful = bank.teller(saver, 1, lambda: interrupt("ok?"))
    careful.invoke(ASK, THREAD)
    bank.teller(saver, 10).invoke(ASK, {"configurable": {"thread_id": "other"}})
    careful.invoke(Command(resume="yes"), THREAD)
    assert (bank.balance, lost_updates(audit_with(database, MAPPING)[0])) == (101, [("a1", "error")])


def test_only_calls_that_ran_count(saver, database):
    app = Bank().teller(saver, 1)
    history = app.invoke(ASK, THREAD)["messages"]
    app.invoke(None, waiting_at(app, THREAD, "set"))
    # LangGraph 0.6 saves nothing of a replayed step.
    replays = sum(state.metadata["source"] == "fork" for state in app.get_state_history(THREAD))
    assert [call.name for call in calls_in(database)].count("set_balance") == 1 + replays
    before = len(calls_in(database))
    shortened = ToolMessage("…", id=history[2].id, tool_call_id=history[2].tool_call_id)
    graph(saver, CHAT, {"trim": lambda _: {"messages": [shortened]}}).invoke(ASK, THREAD)
    quiet = graph(saver, CHAT, {"agent": lambda _: {"messages": [("ai", "Hello again")]}})
    quiet.invoke({"messages": history}, {"configurable": {"thread_id": "copied"}})
    assert len(calls_in(database)) == before


def test_a_call_that_raised_may_have_taken_effect(saver, database):
    with suppress(OSError):
        Bank().teller(saver, 5000).invoke(ASK, THREAD)
    assert [(it.name, it.failed) for it in calls_in(database)] == [
        ("get_balance", False),
        ("set_balance", True),
    ]


def test_calls_without_their_steps_are_never_clean(saver, database):
    app = Bank().teller(saver, 1)
    for _ in range(2):
        app.invoke(ASK, THREAD, durability="exit")
    report, status = audit_with(database, MAPPING)
    assert status == 3
    assert any("Calls of tools were not audited" in gap["missing"] for gap in report["coverage"]["gaps"])


def test_beside_spans_of_the_same_calls_each_counts_once(saver, database, tmp_path):
    Bank().teller(saver, 1).invoke(ASK, THREAD)
    [paid] = [call for call in calls_in(database) if call.name == "set_balance"]
    app = App(tmp_path)
    agent = app.agent("teller")
    app.tool(agent, "set_balance", **json.loads(paid.attributes["gen_ai.tool.call.arguments"]))
    app.end(agent)
    mapping = MAPPING.replace('op = "write", key', 'op = "call", key').replace('value = "{arg', 'id = "{arg')
    report, _ = app.audit(mapping, app.save(), database)
    assert report["findings"] == []
    assert any("read from the otel files" in gap["missing"] for gap in report["coverage"]["gaps"])
