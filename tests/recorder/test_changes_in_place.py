"""Values of a dict or an InMemoryStore that a program changes without assigning them."""

import asyncio

import pytest
from langgraph.store.memory import InMemoryStore

from auditor.recorder import RecordedMapping
from auditor.recorder.langgraph import RecordedStore
from tests.support.recording import CLEAN, audited, broken, did


@pytest.fixture(params=["dict", "InMemoryStore"])
def cart(request, recorder):
    """Looks the stored cart up."""
    if request.param == "dict":
        mapping = RecordedMapping(recorder, {"cart": {"n": 0}})
        return lambda: mapping["cart"]
    (plain := InMemoryStore()).put(("shop",), "cart", {"n": 0})
    store = RecordedStore(recorder, plain)
    return lambda: store.get(("shop",), "cart").value


@pytest.mark.parametrize("racing", [True, False])
def test_a_change_in_place_can_lose_an_update(logs, recorder, cart, racing):
    def add(run):
        with (branch := recorder.for_run(run).branch("add")):
            value = cart()
            before = value["n"]
        yield
        with branch:
            value["n"] = before + len(run)
            branch.commit()

    steps = [add("a"), add("bb")]
    for each in steps if racing else ():
        next(each)
    for each in steps:
        list(each)
    assert cart()["n"] == (2 if racing else 3)
    assert ("lost-update" in broken(logs)) if racing else (audited(logs) == CLEAN)


@pytest.mark.parametrize("undone", [False, True])
def test_a_losers_change_in_place_stays_until_it_is_undone(logs, recorder, cart, undone):
    with recorder.branch("loser") as loser:
        cart()["n"] = 1
    if undone:
        with loser.undoing():
            cart()["n"] = 0
    loser.rollback()
    with recorder.branch("reader") as reader:
        cart()
        reader.commit()
    assert (audited(logs) == CLEAN) if undone else ("phantom-commit" in broken(logs))


@pytest.mark.parametrize("locked", [False, True])
def test_tasks_that_hold_one_value_at_once_are_never_clean(logs, recorder, cart, locked):
    async def add(run, lock):
        with recorder.for_run(run).branch("add") as branch:
            async with lock:
                value = cart()
                before = value["n"]
                await asyncio.sleep(0)
                value["n"] = before + 1
                branch.commit()

    async def main():
        lock = asyncio.Semaphore(1 if locked else 2)
        await asyncio.gather(add("a", lock), add("b", lock))

    asyncio.run(main())
    assert cart()["n"] == (2 if locked else 1)
    assert audited(logs)[0] == ("clean" if locked else "inconclusive")


def test_children_that_change_what_their_parent_fetched_are_never_clean(logs, recorder, cart):
    with recorder.branch("parent") as parent:
        value = cart()
        with recorder.branch("child") as child:
            value["n"] = 1
        child.rollback()
        parent.commit()
    assert audited(logs)[0] == "inconclusive"


def test_each_change_is_one_write_by_whoever_made_it(logs, recorder):
    store = RecordedMapping(recorder, {})
    store["notes"] = []
    store["notes"].append("set-up")
    with recorder.branch("root") as root:
        store.setdefault("tags", []).append("new")
        with recorder.branch("assigns") as child:
            store["notes"] += ["again"]
            child.commit()
        with recorder.branch("copies") as child:
            (notes := store["notes"]).append("copied")
            store["notes"] = [*notes]
            child.commit()
        root.commit()
    assert [name for name, _ in did(logs, "write")] == [
        "outside",
        "outside",
        "root",
        "root",
        "assigns",
        "copies",
    ]
    assert audited(logs) == CLEAN


def test_a_change_to_a_value_that_was_replaced_is_never_clean(logs, recorder):
    store = RecordedMapping(recorder, {"notes": []})
    with recorder.for_run("a").branch("slow") as slow:
        notes = store["notes"]
    with recorder.for_run("b").branch("fast") as fast:
        store["notes"] = [*store["notes"], "fast"]
        fast.commit()
    with slow:
        notes.append("lost")
        slow.commit()
    assert audited(logs)[0] == "inconclusive"


def test_a_change_that_is_then_assigned_is_no_gap_though_another_still_holds_the_value(logs, recorder):
    store = RecordedMapping(recorder, {"notes": []})

    async def add(run, lock):
        with recorder.for_run(run).branch("add") as branch:
            async with lock:
                (notes := store["notes"]).append(run)
                for _ in range(4):
                    await asyncio.sleep(0)
                store["notes"] = notes
            for _ in range(2):
                await asyncio.sleep(0)
            branch.commit()

    async def main():
        lock = asyncio.Lock()
        await asyncio.gather(*(add(run, lock) for run in "abc"))

    asyncio.run(main())
    assert len(did(logs, "write")) == 3
    assert audited(logs) == CLEAN
