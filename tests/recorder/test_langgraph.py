import asyncio
import multiprocessing
import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import Annotated, TypedDict
from unittest.mock import AsyncMock

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.store.base import BaseStore, GetOp, PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore
from langgraph.store.sqlite.aio import AsyncSqliteStore
from langgraph.types import Command, RetryPolicy, interrupt

import auditor
from auditor.recorder import Recorder
from auditor.recorder.langgraph import RecordedStore, RecordingHandler
from tests.support.recording import CLEAN, audited, broken, did, lines

NS = ("shop",)


class State(TypedDict):
    notes: Annotated[list, operator.add]
    seen: int


def build(*steps, **node_options):
    """A graph whose steps are lists of nodes that run in parallel."""
    builder, previous = StateGraph(State), [START]
    for step in steps:
        for node in step:
            builder.add_node(node.__name__, node, **node_options)
            builder.add_edge(previous if len(previous) > 1 else previous[0], node.__name__)
        previous = [node.__name__ for node in step]
    return builder


class Recording:
    def __init__(self, folder):
        self.folder = folder
        self.recorder = Recorder(folder, run="r")
        self.handler = RecordingHandler(self.recorder)
        self.config = {"callbacks": [self.handler], "configurable": {"thread_id": "t"}}

    def compile(self, builder, store=None):
        return builder.compile(InMemorySaver(), store=RecordedStore(self.recorder, store or InMemoryStore()))

    def run(self, builder, store=None):
        return self.compile(builder, store).invoke({}, self.config)


@pytest.fixture
def recording(tmp_path):
    return Recording(tmp_path)


@pytest.fixture(params=["memory", "sqlite"])
def store(request):
    if request.param == "memory":
        yield InMemoryStore()
        return
    with SqliteStore.from_conn_string(":memory:") as store:
        store.setup()
        yield store


def add_one(state, between=lambda: None):
    item = get_store().get(NS, "n")
    between()
    get_store().put(NS, "n", {"n": item.value["n"] + 1 if item else 1})


def test_parallel_nodes_lose_an_update(recording, store):
    barrier = threading.Barrier(2)

    def left(state):
        add_one(state, barrier.wait)

    def right(state):
        add_one(state, barrier.wait)

    recording.run(build([left, right]), store)
    verdict, findings = audited(recording.folder)
    assert verdict == "violations"
    assert ("lost-update", "shop/n") in {(rule, key) for rule, _, key in findings}


def test_parallel_nodes_that_take_a_lock_are_clean(recording, store):
    lock = threading.Lock()

    def left(state):
        with lock:
            add_one(state)

    def right(state):
        left(state)

    recording.run(build([left, right], [add_one]), store)
    assert store.get(NS, "n").value == {"n": 3}
    assert audited(recording.folder) == CLEAN


def test_a_retry_sees_what_its_failed_attempt_left(recording, store):
    def flaky(state):
        add_one(state)
        if store.get(NS, "n").value["n"] == 1:
            raise ConnectionError

    recording.run(build([flaky], retry_policy=RetryPolicy(initial_interval=0, jitter=False)), store)
    assert audited(recording.folder)[1] == {
        ("uncompensated-effect", "flaky", "shop/n"),
        ("phantom-commit", "flaky", "shop/n"),
    }


def test_returning_is_not_committing_until_the_step_is_resumed(recording):
    def approve(state):
        interrupt("go on?")

    graph = recording.compile(build([add_one, approve]))
    graph.invoke({}, recording.config)
    assert did(recording.folder, "commit") == []
    graph.invoke(Command(resume=True), recording.config)
    assert [name for name, _ in did(recording.folder, "commit")] == ["add_one", "approve", "LangGraph"]
    assert audited(recording.folder) == CLEAN


def test_a_node_whose_step_failed_stays_open(recording):
    written = threading.Event()

    def write(state):
        add_one(state)
        written.set()

    def crash(state):
        written.wait()
        raise ValueError

    with suppress(ValueError):
        recording.run(build([write, crash]))
    assert audited(recording.folder)[1] == {("unfinished-branch", "write", None)}


def test_nested_runnables_tools_and_subgraphs_are_branches_under_their_node(recording):
    @tool
    def save(key: str) -> None:
        """Save a note."""
        RunnableLambda(lambda _: get_store().put(NS, key, {"a": 1})).invoke(None)

    def outer(state):
        save.invoke("by-tool")
        build([add_one]).compile().invoke({})
        with recording.recorder.branch("draft") as draft:
            get_store().delete(NS, "by-block")
            draft.commit()
        get_store().search(NS)

    with recording.recorder.branch("request"):
        recording.run(build([outer]))
    assert did(recording.folder, "write") == [("outer.save", "shop/by-tool"), ("add_one", "shop/n")]
    assert did(recording.folder, "delete", "scan") == [("draft", "shop/by-block"), ("outer", "shop/")]
    assert did(recording.folder, "read")[1:] == [("outer", "shop/by-tool"), ("outer", "shop/n")]
    assert audited(recording.folder) == CLEAN


def test_a_later_node_discards_an_earlier_one(recording, store):
    def judge(state):
        [loser] = recording.handler.branches("add_one")
        with loser.undoing():
            get_store().delete(NS, "n")
        loser.rollback()

    def before(state):
        get_store().get(NS, "n")

    def after(state):
        get_store().get(NS, "n")

    recording.run(build([add_one], [before], [judge], [after]), store)
    assert audited(recording.folder)[1] == {("phantom-commit", "before", "shop/n")}


def test_async_nodes_on_an_async_store(recording):
    barrier = asyncio.Barrier(2)

    async def left(state):
        await get_store().aget(NS, "n")
        await barrier.wait()
        await get_store().aput(NS, "n", {"n": 1})

    async def right(state):
        await left(state)

    async def run():
        async with AsyncSqliteStore.from_conn_string(":memory:") as store:
            await store.setup()
            await recording.compile(build([left, right]), store).ainvoke({}, recording.config)

    asyncio.run(run())
    assert sorted(did(recording.folder, "write")) == [("left", "shop/n"), ("right", "shop/n")]
    assert "lost-update" in {rule for rule, _, _ in audited(recording.folder)[1]}


def converse(recording, graph, run_each):
    """Two conversations at once."""

    def conversation(thread):
        handler = RecordingHandler(recording.recorder.for_run(thread)) if run_each else recording.handler
        graph.invoke({"notes": [thread]}, {"callbacks": [handler], "configurable": {"thread_id": thread}})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(conversation, ["chat-1", "chat-2"]))


def load(state):
    item = get_store().get(NS, "n")
    return {"seen": item.value["n"] if item else 0}


def save(state):
    get_store().put(NS, "n", {"n": state["seen"] + 1})


def meeting():
    barrier = threading.Barrier(2, timeout=10)

    def think(state):
        barrier.wait()

    return think


@pytest.mark.parametrize("run_each", [False, True])
def test_a_get_and_a_put_in_different_nodes_lose_an_update(recording, store, run_each):
    converse(recording, recording.compile(build([load], [meeting()], [save]), store), run_each)
    assert store.get(NS, "n").value == {"n": 1}
    assert "lost-update" in broken(recording.folder)
    [finding] = [each for each in auditor.audit(recording.folder).findings if each.rule == "lost-update"]
    assert all(name in finding.message for name in ("save", "chat-1", "chat-2"))
    assert {event.agent for event in finding.evidence} == {"save"}


@pytest.mark.parametrize("run_each", [False, True])
def test_getting_again_under_a_lock_repairs_it(recording, store, run_each):
    lock = threading.Lock()

    def save_anew(state):
        with lock:
            add_one(state)

    def once_more(state):
        save_anew(state)

    graph = recording.compile(build([load], [meeting()], [save_anew], [once_more]), store)
    converse(recording, graph, run_each)
    assert store.get(NS, "n").value == {"n": 4}
    assert audited(recording.folder) == CLEAN


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_read_is_remembered_across_an_interrupt_and_a_new_handler(recording, store, overtaken):
    def approve(state):
        interrupt("go on?")

    def invoke(graph, given, run, thread):
        handler = RecordingHandler(recording.recorder.for_run(run))
        graph.invoke(given, {"callbacks": [handler], "configurable": {"thread_id": thread}})

    graph = recording.compile(build([load], [approve], [save]), store)
    invoke(graph, {}, "ask", "slow")
    if overtaken:
        invoke(recording.compile(build([add_one]), store), {}, "other", "fast")
    invoke(graph, Command(resume=True), "answer", "slow")
    assert ("lost-update" in broken(recording.folder)) if overtaken else (audited(recording.folder) == CLEAN)


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@pytest.mark.filterwarnings("ignore:.*create_react_agent")
@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("locked", [False, True])
def test_parallel_tool_calls(recording, store, version, locked):
    lock, barrier = threading.Lock(), threading.Barrier(2, timeout=10)

    @tool
    def add_to_cart() -> str:
        """Add an item."""
        with lock if locked else nullcontext():
            add_one(None, (lambda: None) if locked else barrier.wait)
        return "added"

    calls = [{"name": "add_to_cart", "args": {}, "id": id} for id in "ab"]
    model = Model(messages=iter([AIMessage("", tool_calls=calls), AIMessage("done")]))
    agent = create_react_agent(
        model, [add_to_cart], version=version, store=RecordedStore(recording.recorder, store)
    )
    agent.invoke({"messages": ["two, please"]}, recording.config | {"configurable": {"thread_id": "chat-7"}})
    if locked:
        assert audited(recording.folder) == CLEAN
    else:
        assert "lost-update" in broken(recording.folder)
        [finding] = [each for each in auditor.audit(recording.folder).findings if each.rule == "lost-update"]
        assert all(name in finding.message for name in ("tools", "add_to_cart", "chat-7"))


@pytest.mark.parametrize("undone", [False, True])
def test_discarding_a_node_discards_its_tool_calls(recording, store, undone):
    @tool
    def add() -> None:
        """Add one."""
        add_one(None)

    def caller(state):
        add.invoke({})

    def judge(state):
        [loser] = recording.handler.branches("caller")
        assert [effect.key for effect in loser.check_rollback()] == ["shop/n"]
        if undone:
            with loser.undoing():
                get_store().delete(NS, "n")
        loser.rollback()

    recording.run(build([caller], [judge]), store)
    assert audited(recording.folder)[1] == (
        set() if undone else {("uncompensated-effect", "caller.add", "shop/n")}
    )


@pytest.mark.parametrize("apart", [False, True], ids=["one node", "two nodes"])
@pytest.mark.parametrize(
    ("filters", "conflicts"), [((None, None), True), (("ann", "ann"), True), (("ann", "bo"), False)]
)
def test_two_conversations_that_search_find_nothing_and_create(recording, store, filters, conflicts, apart):
    wanted, think = dict(zip(["chat-1", "chat-2"], filters, strict=True)), meeting()

    def search(state):
        name = wanted[state["notes"][0]]
        assert not get_store().search(NS, filter=name and {"name": name})

    def create(state):
        get_store().put(NS, state["notes"][0], {"name": wanted[state["notes"][0]]})

    def both(state):
        search(state), think(state), create(state)

    builder = build([search], [think], [create]) if apart else build([both])
    converse(recording, recording.compile(builder, store), run_each=True)
    assert len(did(recording.folder, "scan")) == (0 if filters[0] else 2)
    assert (
        (broken(recording.folder) == {"non-serializable"})
        if conflicts
        else (audited(recording.folder) == CLEAN)
    )


@pytest.mark.parametrize(
    "options", [{}, {"limit": 1}, {"filter": {"n": {"$gt": 0}}}, {"filter": {"kind": "note"}}]
)
def test_requests_that_search_and_create_in_turn_are_clean(logs, recorder, store, options):
    store = RecordedStore(recorder, store)
    for number in range(4):
        with recorder.for_run(f"r{number}").branch("add") as branch:
            store.search(NS, **options)
            store.put(NS, str(number), {"n": number, "kind": "note"})
            store.delete(NS, str(number - 2))
            branch.commit()
    assert audited(logs) == CLEAN


def test_a_slash_in_a_key_is_not_a_namespace(logs, recorder, store):
    store = RecordedStore(recorder, store)
    places = {recorder.branch("A"): (("files",), "a/b"), recorder.branch("B"): (("files", "a"), "b")}
    for step in (store.get, lambda *place: store.put(*place, {})):
        for branch, place in places.items():
            with branch:
                step(*place)
    for branch in places:
        branch.commit()
    assert audited(logs) == CLEAN


@pytest.mark.parametrize("look", ["get", "search"])
@pytest.mark.parametrize("processes", [1, 2])
def test_an_item_that_expires_is_no_stale_read(tmp_path, logs, look, processes):
    def request(number, work):
        with SqliteStore.from_conn_string(str(tmp_path / "store.db")) as plain:
            plain.setup()
            plain.sweep_ttl()
            recorder = Recorder(logs, run="r")
            stores.append(store := RecordedStore(recorder, plain))
            with recorder.branch(f"request-{number}") as branch:
                work(store)
                branch.commit()

    def fill(store):
        assert not (store.get(NS, "n") if look == "get" else store.search(NS))
        store.put(NS, "n", {"n": len(stores)}, ttl=-1440)

    stores = []
    for number in range(3):
        if processes == 1:
            request(number, fill)
        else:
            (
                worker := multiprocessing.get_context("fork").Process(target=request, args=(number, fill))
            ).start()
            worker.join()
    assert len(did(logs, "write")) == 3
    assert audited(logs) == CLEAN


def test_operations_reach_the_store_at_once(logs, recorder):
    barrier = asyncio.Barrier(100)

    class Slow(InMemoryStore):
        async def abatch(self, ops):
            await asyncio.wait_for(barrier.wait(), 10)
            return await super().abatch(ops)

    async def use(store, key):
        await store.aget(NS, key)
        await store.aput(NS, "hot", {"by": key})

    async def many():
        store = RecordedStore(recorder, Slow())
        await asyncio.gather(*(use(store, str(key)) for key in range(100)))

    asyncio.run(many())
    assert len(did(logs, "read", "write")) == 200


def embed(texts):
    return [[1.0, len(text)] for text in texts]


async def embed_async(texts):
    return embed(texts)


@pytest.mark.parametrize("embedder", [embed, embed_async])
@pytest.mark.parametrize("kind", ["memory", "sqlite"])
def test_many_puts_to_an_indexed_store(logs, recorder, kind, embedder):
    async def many():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        index = {"dims": 2, "embed": embedder}
        sqlite = AsyncSqliteStore.from_conn_string(":memory:", index=index)
        async with nullcontext(InMemoryStore(index=index)) if kind == "memory" else sqlite as plain:
            if kind == "sqlite":
                # Not every Python can load the extension, and only a ranked search needs it.
                plain.conn.enable_load_extension = plain.conn.load_extension = AsyncMock()
            store = RecordedStore(recorder, plain)
            puts = (store.aput(NS, str(key), {"text": "x" * key}) for key in range(40))
            await asyncio.wait_for(asyncio.gather(*puts), 30)
            return await store.asearch(NS, query="xx" if kind == "memory" else None, limit=3)

    assert len(asyncio.run(many())) == 3
    assert len(did(logs, "write")) == 40
    assert audited(logs) == CLEAN


class Lagging(InMemoryStore):
    """It acts at once, and answers when the test lets it."""

    async def abatch(self, ops):
        results, self.answer = self.batch(ops), asyncio.Event()
        await self.answer.wait()
        return results


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_read_of_a_write_that_has_not_returned(logs, recorder, cancelled):
    async def race():
        store = RecordedStore(recorder, plain := Lagging())
        with recorder.branch("loser") as loser:
            put = asyncio.create_task(store.aput(NS, "n", {"n": 1}))
        await asyncio.sleep(0)
        with recorder.branch("reader") as reader:
            assert store.get(NS, "n")
        put.cancel() if cancelled else plain.answer.set()
        await asyncio.wait([put])
        reader.commit()
        loser.rollback()

    asyncio.run(race())
    assert did(logs, "write") == [("loser", "shop/n")]
    assert broken(logs) == {"phantom-commit", "uncompensated-effect"}


def test_a_read_that_returns_after_a_write_that_it_missed(logs, recorder):
    async def race():
        store = RecordedStore(recorder, plain := Lagging())
        store.put(NS, "n", {"n": 0})
        with recorder.branch("slow") as slow:
            get = asyncio.create_task(store.aget(NS, "n"))
            await asyncio.sleep(0)
        with recorder.branch("fast") as fast:
            store.put(NS, "n", {"n": 5})
            fast.commit()
        plain.answer.set()
        with slow:
            store.put(NS, "n", {"n": (await get).value["n"] + 1})
            slow.commit()

    asyncio.run(race())
    assert "lost-update" in broken(logs)


def test_a_put_that_is_cancelled_on_its_way_may_have_happened(logs, recorder):
    async def write(store):
        with recorder.branch("hasty"):
            await store.aput(NS, "n", {"n": 1})

    async def cancel():
        with suppress(TimeoutError):
            await asyncio.wait_for(write(RecordedStore(recorder, Lagging())), 0.01)

    asyncio.run(cancel())
    assert audited(logs) == ("inconclusive", {("uncompensated-effect", "hasty", "shop/n")})


def test_a_batch_is_read_before_it_is_written(logs, recorder, store):
    with recorder.branch("A") as branch:
        ops = [PutOp(NS, "n", {"n": 1}), GetOp(NS, "n"), PutOp(NS, "n", {"n": 2}), PutOp(NS, "m", None)]
        RecordedStore(recorder, store).batch(ops)
        branch.commit()
    assert [event["op"] for event in lines(logs)] == ["spawn", "read", "write", "delete", "commit"]


def test_two_connections_to_one_postgres_are_one_store(logs, postgres_url):
    with (
        PostgresStore.from_conn_string(postgres_url) as one,
        PostgresStore.from_conn_string(postgres_url) as other,
    ):
        one.setup()
        recorders = [Recorder(logs, run=run) for run in "ab"]
        users = {r.branch("add"): RecordedStore(r, s) for r, s in zip(recorders, (one, other), strict=True)}
        for branch, store in users.items():
            with branch:
                store.get(NS, "n")
        for branch, store in users.items():
            with branch:
                store.put(NS, "n", {"n": 1})
                branch.commit()
    assert "lost-update" in broken(logs)


@pytest.mark.parametrize("name", [None, "shared with other processes"])
@pytest.mark.parametrize("value", [None, {"n": 1}])
def test_a_search_that_returns_after_a_change_that_it_missed_is_clean(logs, recorder, name, value):
    class Elsewhere(BaseStore):
        def batch(self, ops):
            return plain.batch(ops)

        async def abatch(self, ops):
            return await plain.abatch(ops)

    async def race():
        store = RecordedStore(recorder, Elsewhere() if name else plain, name=name)
        store.put(NS, "n", {"n": 0})
        with recorder.for_run("search").branch("search") as searcher:
            search = asyncio.create_task(store.asearch(NS))
            await asyncio.sleep(0)
        with recorder.for_run("change").branch("change") as changer:
            store.put(NS, "n", value)
            store.put(NS, "new", {})
            changer.commit()
        plain.answer.set()
        assert [item.value for item in await search] == [{"n": 0}]
        searcher.commit()

    plain = Lagging()
    asyncio.run(race())
    assert audited(logs) == CLEAN


@pytest.mark.parametrize(("memories", "verdict"), [(1, "violations"), (5, "inconclusive")])
def test_two_requests_whose_ranked_searches_miss_each_others_memory(logs, recorder, memories, verdict):
    plain = InMemoryStore(index={"dims": 2, "embed": embed})
    store, branches = RecordedStore(recorder, plain), [recorder.for_run(run).branch("add") for run in "ab"]
    for key in range(memories):
        plain.put(NS, f"old-{key}", {"text": "has a cat"})
    for branch in branches:
        with branch:
            store.search(NS, query="drinks", limit=3)
    for key, branch in enumerate(branches):
        with branch:
            store.put(NS, str(key), {"text": "likes tea"})
            branch.commit()
    assert audited(logs) == (verdict, {("non-serializable", None, None)})


@pytest.mark.parametrize(
    ("racing", "teams", "verdict"),
    [(True, "bb", "violations"), (True, "bc", "violations"), (False, "bc", "clean"), (True, "aa", "clean")],
)
def test_two_that_list_the_namespaces_and_then_put(logs, recorder, store, racing, teams, verdict):
    store.put(("teams", "a", "members"), "ann", {})
    store = RecordedStore(recorder, store)

    def join(name, team):
        with (branch := recorder.for_run(name).branch("join")):
            store.list_namespaces(prefix=("teams",), max_depth=2)
        yield
        with branch:
            store.put(("teams", team, "members"), name, {})
            branch.commit()

    steps = [join(*each) for each in zip(("bo", "cy"), teams, strict=True)]
    for each in steps if racing else ():
        next(each)
    for each in steps:
        list(each)
    assert auditor.audit(logs).verdict == verdict


def test_a_listing_that_shows_a_losers_namespace_is_never_clean(logs, recorder, store):
    store = RecordedStore(recorder, store)
    with recorder.branch("loser") as loser:
        store.put(("drafts",), "plan", {})
    with recorder.for_run("other").branch("reader") as reader:
        assert store.list_namespaces() == [("drafts",)]
        reader.commit()
    with loser.undoing():
        store.delete(("drafts",), "plan")
    loser.rollback()
    assert audited(logs) == ("inconclusive", {("phantom-commit", "reader", "drafts/plan")})
