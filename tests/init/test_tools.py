"""`auditor init` and then `auditor check`, with nothing edited, on stores whose tools look different."""

import json
import tomllib
from collections.abc import Callable
from typing import NamedTuple

import pytest

from auditor.init import calls
from auditor.sources.otel import exports
from tests.otel_source.support import blockers, inferred, told


class Style(NamedTuple):
    """How a pair of tools shows a record that holds a number `n` at version `v`."""

    read: str
    asks: Callable
    finds: Callable
    write: str
    gives: Callable
    answers: Callable = lambda n, v: "ok"
    refuses: Callable | None = None


def sku(key, who):
    return {"sku": key}


STYLES = {
    "a field": Style(
        "get_stock", sku, lambda n, v: {"qty": n}, "set_stock", lambda k, n, v, who: {"sku": k, "qty": n}
    ),
    "other nouns": Style(
        "check_inventory", sku, lambda n, v: n, "update_stock", lambda k, n, v, who: {"item": k, "left": n}
    ),
    "names that say nothing": Style(
        "hent",
        lambda k, who: {"vare": k},
        lambda n, v: {"antall": n},
        "lagre",
        lambda k, n, v, who: {"antall": n, "vare": k},
    ),
    "nested": Style(
        "fetchDoc",
        lambda k, who: {"ref": {"collection": "c", "id": k}},
        lambda n, v: {"data": {"doc": {"n": n, "tags": []}}, "meta": {"etag": f"e{v}"}},
        "replaceDoc",
        lambda k, n, v, who: {
            "ref": {"collection": "c", "id": k},
            "body": {"tags": [], "n": n},
            "if_match": f"e{v}",
        },
        lambda n, v: {"status": "stored", "etag": f"e{v}"},
        lambda n, v: {"status": "precondition failed"},
    ),
    "files": Style(
        "read_file",
        lambda k, who: {"path": k},
        lambda n, v: f"# Notes\n{n} " * 300,
        "write_file",
        lambda k, n, v, who: {"path": k, "content": f"# Notes\n{n} " * 300},
    ),
    "prose": Style(
        "get_stock",
        sku,
        lambda n, v: f"There are {n} left",
        "set_stock",
        lambda k, n, v, who: {"sku": k, "qty": n},
        lambda n, v: f"Set to {n}",
        lambda n, v: "Conflict: read it again",
    ),
    "the caller is named": Style(
        "get_stock",
        lambda k, who: {"who": who, "sku": k},
        lambda n, v: {"sku": "echo", "qty": n},
        "set_stock",
        lambda k, n, v, who: {"who": who, "sku": k, "qty": n},
    ),
    "one record": Style(
        "get_counter",
        lambda k, who: {},
        lambda n, v: n,
        "set_counter",
        lambda k, n, v, who: {"value": n},
        lambda n, v: True,
        lambda n, v: False,
    ),
    "a flag": Style(
        "get",
        sku,
        lambda n, v: {"value": n, "version": v},
        "cas",
        lambda k, n, v, who: {"sku": k, "value": n, "expected": v},
        lambda n, v: {"success": True, "version": v},
        lambda n, v: {"success": False},
    ),
    "an error field": Style(
        "get_stock",
        sku,
        lambda n, v: {"qty": n, "rev": v},
        "set_stock",
        lambda k, n, v, who: {"sku": k, "qty": n, "rev": v},
        lambda n, v: {"rev": v},
        lambda n, v: {"error": "E409"},
    ),
    "a word of its own": Style(
        "get_stock",
        sku,
        lambda n, v: {"qty": n},
        "set_stock",
        lambda k, n, v, who: {"sku": k, "qty": n},
        lambda n, v: {"outcome": "fine"},
        lambda n, v: {"outcome": "nope"},
    ),
    "rows changed": Style(
        "load_row",
        sku,
        lambda n, v: {"a": n, "b": "x"},
        "update_row",
        lambda k, n, v, who: {"sku": k, "a": n, "b": "x"},
        lambda n, v: {"rowcount": 1},
        lambda n, v: {"rowcount": 0},
    ),
    "the old value comes back": Style(
        "get_stock",
        sku,
        lambda n, v: {"qty": n},
        "set_stock",
        lambda k, n, v, who: {"sku": k, "qty": n},
        lambda n, v: {"old": n + 1, "new": n},
    ),
}


class Store:
    def __init__(self, app, style, key="kettle"):
        self.app, self.style, self.key = app, style, key
        self.n, self.v, self.seen = 100, 1, {}

    def read(self, agent):
        self.seen[agent] = self.n, self.v
        asked = self.style.asks(self.key, agent.attributes["gen_ai.agent.name"])
        self.app.tool(agent, self.style.read, self.style.finds(self.n, self.v), **asked)

    def write(self, agent, checked=False):
        n, v = self.seen[agent]
        given = self.style.gives(self.key, n - 1, v, agent.attributes["gen_ai.agent.name"])
        if checked and v != self.v:
            self.app.tool(agent, self.style.write, self.style.refuses(self.n, self.v), **given)
        else:
            self.n, self.v = n - 1, self.v + 1
            self.app.tool(agent, self.style.write, self.style.answers(self.n, self.v), **given)

    def race(self, a, b):
        self.read(a), self.read(b), self.write(a), self.write(b)

    def in_turn(self, a, b):
        self.read(a), self.write(a), self.read(b), self.write(b)

    def retry(self, a, b):
        self.read(a), self.read(b), self.write(a), self.write(b, checked=True), self.read(b), self.write(b)


def verdict(app, *rules):
    report, status = app.audit(inferred(app.save()))
    return status, sorted({finding.split()[0] for finding in told(report, *rules)})


def settings(app):
    return tomllib.loads(inferred(app.save()))


LOST, CLEAN = (1, ["lost-update"]), (0, [])


@pytest.mark.parametrize(
    ("style", "schedule"),
    [
        (name, it)
        for name in STYLES
        for it in ("race", "in_turn", "retry")
        if it != "retry" or STYLES[name].refuses
    ],
)
def test_the_verdict_is_right(app, style, schedule):
    in_one_trace = len(style) % 2
    *root, a, b = app.rivals() if in_one_trace else (app.agent("A"), app.agent("B"))
    getattr(Store(app, STYLES[style]), schedule)(a, b)
    app.end(a, b, *root)
    assert verdict(app, "lost-update") == (LOST if schedule == "race" else CLEAN)


@pytest.mark.parametrize("style", STYLES)
def test_one_race_among_correct_requests(app, style):
    store = Store(app, STYLES[style])
    for schedule in (store.in_turn, store.in_turn, store.race, store.in_turn):
        a, b = app.agent("A"), app.agent("B")
        schedule(a, b)
        app.end(a, b)
    report, status = app.audit(inferred(app.save()))
    assert (status, len(told(report, "lost-update"))) == (1, 1)


def test_a_retry_from_what_the_refusal_told(app):
    style = STYLES["a flag"]._replace(refuses=lambda n, v: {"success": False, "current": n, "version": v})
    store, (root, a, b) = Store(app, style), app.rivals()
    store.read(a), store.read(b), store.write(a), store.write(b, checked=True)
    store.seen[b] = store.n, store.v
    store.write(b)
    app.end(a, b, root)
    assert verdict(app) == CLEAN


def test_a_refusal_late_in_a_long_export_is_found(app, monkeypatch):
    monkeypatch.setattr(exports, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(calls, "_PLACED_SPANS", 30)
    monkeypatch.setattr(calls, "_CALLS_OF_A_TOOL", 20)
    store, (root, a, b) = Store(app, STYLES["an error field"]), app.rivals()
    for _ in range(100):
        store.read(a), store.write(a)
    assert "unless" not in inferred(app.save())
    store.read(a), store.read(b), store.write(a), store.write(b, checked=True)
    app.end(a, b, root)
    assert "unless" in inferred(app.save())


@pytest.mark.parametrize(("message", "expected"), [("VersionConflict: at 2", 0), ("TimeoutError", 3)])
def test_a_write_that_raised(app, message, expected):
    store, (root, a, b) = Store(app, STYLES["a field"]), app.rivals()
    store.read(a), store.read(b), store.write(a)
    span = app.start_tool(b, "set_stock", sku="kettle", qty=99)
    span.record_exception(RuntimeError(message))
    app.end(span, failed=True)
    store.read(b), store.write(b)
    app.end(a, b, root)
    assert verdict(app)[0] == expected


def test_two_kinds_of_record_with_the_same_ids_are_kept_apart(app):
    root, a, b = app.rivals()
    app.tool(a, "get_user", {"name": "x"}, id=1)
    app.tool(b, "get_order", {"name": "y"}, id=1)
    app.tool(b, "set_order", "ok", id=1, name="z")
    app.tool(a, "set_user", "ok", id=1, name="w")
    app.tool(a, "get_weather", "rain", city="Oslo")
    app.end(a, b, root)
    assert verdict(app) == CLEAN


def test_writers_of_different_fields_do_not_overwrite_each_other(app):
    a, b = app.agent("A"), app.agent("B")
    app.tool(a, "get_item", {"price": 5, "qty": 10}, sku="k")
    app.tool(b, "set_price", "ok", sku="k", price=6)
    app.tool(a, "set_stock", "ok", sku="k", qty=9)
    app.end(a, b)
    assert verdict(app) == CLEAN


def test_changes_that_the_store_applies_commute(app):
    root, a, b = app.rivals()
    for agent, key in ((a, "x"), (b, "y"), (b, "x"), (a, "y")):
        app.tool(agent, "add_stock", "ok", sku=key, amount=2)
    app.end(a, b)
    app.tool(root, "get_stock", {"qty": 4}, sku="x")
    app.end(root)
    assert verdict(app) == CLEAN


@pytest.mark.parametrize(("totals", "expected"), [((90, 70), 3), ((90, 60), 0)])
def test_totals_that_do_not_add_up_are_a_question(app, totals, expected):
    agent = app.agent("A")
    app.end(
        *[
            app.start_tool(agent, "withdraw", {"balance": it}, account="a", amount=n)
            for it, n in zip(totals, (10, 30), strict=True)
        ]
    )
    app.end(agent)
    assert verdict(app)[0] == expected


@pytest.mark.parametrize("holds", [True, False])
@pytest.mark.parametrize("by_token", [True, False])
def test_locks(app, holds, by_token):
    store, (root, a, b) = Store(app, STYLES["a field"]), app.rivals()

    def release(agent, token):
        app.tool(agent, "unlock", "ok", **({"token": token} if by_token else {"name": "kettle"}))

    app.tool(a, "try_lock", {"acquired": True, "token": "t1"}, name="kettle")
    app.tool(
        b, "try_lock", {"acquired": False} if holds else {"acquired": True, "token": "t2"}, name="kettle"
    )
    store.read(a), store.write(a), release(a, "t1")
    if holds:
        app.tool(b, "try_lock", {"acquired": True, "token": "t2"}, name="kettle")
    store.read(b), store.write(b), release(b, "t2")
    app.end(a, b, root)
    assert verdict(app) == (CLEAN if holds else (1, ["lock-overlap"]))


@pytest.mark.parametrize("customers", ["cc", "cd"])
def test_search_then_create(app, customers):
    agents = app.agent("A"), app.agent("B")
    for agent, customer in zip(agents, customers, strict=True):
        app.tool(agent, "search_tickets", {"tickets": []}, customer=customer)
    for number, (agent, customer) in enumerate(zip(agents, customers, strict=True)):
        app.tool(agent, "create_ticket", {"id": f"T{number}"}, customer=customer, title="It broke")
    app.end(*agents)
    later = app.agent("C")
    found = [{"id": f"T{number}"} for number, it in enumerate(customers) if it == "c"]
    app.tool(later, "search_tickets", {"tickets": found}, customer="c")
    app.end(later)
    assert settings(app)["otel"]["tools"]["search_tickets"]["value"] == "{arguments.customer}/{item.id}"
    assert verdict(app) == ((1, ["non-serializable"]) if customers == "cc" else CLEAN)


@pytest.mark.parametrize(
    "nothing", [{"found": False}, {"error": "Not found"}, {"text": None}, "no such note"]
)
def test_two_requests_find_nothing_and_both_create(app, nothing):
    a, b = app.agent("A"), app.agent("B")
    for agent in (a, b):
        app.tool(agent, "get_note", nothing, key="k")
    for agent, text in ((a, "x"), (b, "y")):
        app.tool(agent, "save_note", "ok", key="k", text=text)
    app.end(a, b)
    assert "absent" in settings(app)["otel"]["tools"]["get_note"]
    assert verdict(app, "lost-update") == LOST


def test_a_write_revives_a_deleted_record(app):
    a, b = app.agent("A"), app.agent("B")
    app.tool(a, "get_note", {"text": "x"}, key="k")
    app.tool(b, "delete_note", {"deleted": True}, key="k")
    app.tool(a, "save_note", "ok", key="k", text="xy")
    app.end(a, b)
    assert settings(app)["otel"]["tools"]["delete_note"]["op"] == "delete"
    assert verdict(app, "lost-update") == LOST


@pytest.mark.parametrize("pushed", [True, False])
def test_an_approval_of_a_version(app, pushed):
    def request(*calls):
        agent = app.agent("A")
        for name, result, arguments in calls:
            app.tool(agent, name, result, **arguments)
        app.end(agent)

    request(("save_draft", {"version": 1}, {"doc": "d", "text": "x"}))
    request(
        ("get_draft", {"text": "x", "version": 1}, {"doc": "d"}),
        ("save_approval", "ok", {"doc": "d", "version": 1, "verdict": "yes"}),
    )
    request(*[("save_draft", {"version": 2}, {"doc": "d", "text": "y"})] * pushed)
    request(("get_approval", {"verdict": "yes"}, {"doc": "d"}), ("publish", "ok", {"doc": "d"}))
    assert verdict(app) == ((1, ["outdated-basis"]) if pushed else CLEAN)


@pytest.mark.parametrize(("winner", "expected"), [("B", (1, ["phantom-commit"])), ("A", CLEAN)])
def test_a_judge_picks_the_winner(app, winner, expected):
    root, a, b = app.rivals()
    app.put(a, "plan", "draft")
    app.get(b, "plan", "draft")
    app.end(a, b)
    app.tool(root, "compare_plans", {"winner": winner}, goal="cheap")
    app.end(root)
    assert verdict(app, "phantom-commit") == expected


def serve(app, services, schedule):
    """Each service is a file."""
    store, agents = Store(app, STYLES["a field"]), [app.agent(name) for name in services]
    schedule(store, *agents)
    app.end(*agents)
    (app.folder / "logs").mkdir()
    for agent, service in zip(agents, services, strict=True):
        path = app.save(
            f"logs/{service}.jsonl", lambda span, it=agent: span.context.trace_id == it.context.trace_id
        )
        described = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
        exports = [json.loads(line) for line in path.read_text().splitlines()]
        for export in exports:
            export["resourceSpans"][0]["resource"] = described
        path.write_text("\n".join(map(json.dumps, exports)))
    return app.audit(inferred(app.folder / "logs"), app.folder / "logs")[1]


def test_services_with_their_own_data_are_kept_apart(app):
    def apart(store, a, b):
        other = Store(app, store.style)
        other.n = 50
        store.read(a), other.read(b), store.write(a), other.write(b)

    assert serve(app, ["staging", "live"], apart) == 0


def test_services_that_read_each_others_writes_share_a_store(app):
    assert serve(app, ["web", "phone"], lambda store, a, b: (store.in_turn(a, b), store.race(a, b))) == 1


def overwrite(store, a, b):
    store.read(a)
    store.seen[b] = 50, 1
    store.write(b), store.write(a)


@pytest.mark.parametrize("schedule", [Store.race, overwrite])
def test_services_that_may_share_a_store_are_a_question(app, schedule):
    assert serve(app, ["web", "phone"], schedule) == 3


def test_runs_that_each_start_afresh_are_not_declared_shared(app):
    for _ in range(4):
        agent, store = app.agent("A"), Store(app, STYLES["a flag"])
        store.in_turn(agent, agent)
        app.end(agent)
    assert "keys" not in settings(app)
    assert verdict(app) == CLEAN


def test_a_tool_that_the_logs_do_not_explain_is_a_question(app):
    root, a, b = app.rivals()
    Store(app, STYLES["a field"]).in_turn(a, b)
    app.tool(a, "run_sql", "1 row", statement="UPDATE stock SET qty = 0")
    app.end(a, b, root)
    text = inferred(app.save())
    report, status = app.audit(text)
    assert (status, "QUESTION: run_sql" in text, "run_sql" in blockers(report)) == (3, True, True)


@pytest.mark.parametrize("racing", [True, False])
def test_a_tool_that_reads_or_writes_as_an_argument_says(app, racing):
    a, b = app.agent("A"), app.agent("B")
    app.tool(a, "memory", {"text": "x"}, action="get", key="k")
    if racing:
        app.tool(b, "memory", {"text": "x"}, action="get", key="k")
    app.tool(a, "memory", "ok", action="set", key="k", text="xa")
    if not racing:
        app.tool(b, "memory", {"text": "xa"}, action="get", key="k")
    app.tool(b, "memory", "ok", action="set", key="k", text="xb")
    app.end(a, b)
    assert verdict(app, "lost-update") == (LOST if racing else CLEAN)


@pytest.mark.parametrize(
    ("tool", "result", "arguments", "status"),
    [
        ("get_inventory", {"kettle": 10, "pot": 3}, {}, 1),
        ("list_stock", [{"sku": "kettle", "qty": 10}], {}, 1),
        ("get_many", [10], {"skus": ["kettle"]}, 3),
        ("query", [[10]], {"q": "SELECT qty FROM stock"}, 3),
    ],
)
def test_a_race_through_a_read_of_many_records_is_never_clean(app, tool, result, arguments, status):
    agents = app.agent("A"), app.agent("B")
    for agent in agents:
        app.tool(agent, tool, result, **arguments)
    for agent in agents:
        app.tool(agent, "set_stock", "ok", sku="kettle", qty=9)
    app.end(*agents)
    assert verdict(app)[0] == status


def test_a_read_of_something_else_with_the_same_key_hides_no_race(app):
    a, b = app.agent("A"), app.agent("B")
    app.tool(a, "get_balance", 100, account="x")
    app.tool(b, "get_balance", 100, account="x")
    app.tool(b, "set_balance", "ok", account="x", amount=90)
    app.tool(a, "get_limit", 500, account="x")
    app.tool(a, "set_balance", "ok", account="x", amount=70)
    app.end(a, b)
    assert verdict(app, "lost-update") == LOST


def test_a_seat_is_booked_twice(app):
    agents = app.agent("A"), app.agent("B")
    for agent in agents:
        app.tool(agent, "check_seat", {"free": True}, seat="12F")
    for agent, name in zip(agents, "xy", strict=True):
        app.tool(agent, "book_seat", "booked", seat="12F", passenger=name)
    app.end(*agents)
    assert verdict(app, "lost-update") == LOST


def test_a_number_is_drawn_twice(app):
    agents = app.agent("A"), app.agent("B")
    for agent in agents:
        app.tool(agent, "next_invoice_number", {"number": 7})
    app.end(*agents)
    assert verdict(app) == (1, ["counter-duplicate"])
