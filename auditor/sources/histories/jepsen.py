"""Jepsen histories of list-append and rw-register transactions.

A transaction is a branch. It spawns where it was invoked, and does all else where it completed: `:ok`
commits, `:fail` rolls back, and `:info` leaves it open.
"""

from collections import defaultdict, deque
from typing import IO

import numpy as np
import polars as pl

from auditor.columns.arrays import NONE, Ints, changes, filled, marked, sort_order, where
from auditor.columns.frames import integers, present
from auditor.config import Config
from auditor.core.vocabulary import OP_NAMES, Op, Semantics
from auditor.events.table import NAME, OP, SCHEMA
from auditor.sources.histories.events import EVENT_BYTES, BadHistory, History, gather, refuse
from auditor.sources.histories.operations import Tables, key_names, or_null, tabulate
from auditor.sources.histories.syntax import Dialect, Document
from auditor.sources.limits import most_threads
from auditor.sources.workers import map_on_threads

_WORKLOADS = "Only the list-append and rw-register workloads can be checked"
_STEP_FORM = "Write each as [:r key value], [:w key value] or [:append key value], with a plain value"
_READ, _INVOKE, _OK = pl.col("action") == "r", pl.col("type") == "invoke", pl.col("type") == "ok"


def read_jepsen(text: IO[str], dialect: Dialect, config: Config) -> History:
    document = Document(text, dialect)
    parts, count = [], 0
    for operations, steps in gather(map_on_threads(tabulate, document, most_threads(config)), _need, config):
        parts.append((operations, steps.with_columns(steps["operation"] + count)))
        count += operations.height
    if not count:
        return History(SCHEMA.to_frame(), "rw-register", cut_at=document.cut_at)
    everything, steps = (pl.concat(tables, rechunk=True) for tables in zip(*parts, strict=True))
    del parts
    everything = everything.with_columns(operation=pl.int_range(count, dtype=pl.Int32))
    clients = _in_order(everything).filter(~pl.col("outsider"))
    operations = _transactional(clients, steps)
    if operations.is_empty():
        cause = "no operation has both an integer process (or none) and a list of reads and writes"
        raise BadHistory(everything["line"][0], cause, _WORKLOADS)
    if operations.height < count:
        steps = _of(steps, operations)
    semantics = _validate(operations, steps)
    skipped = {
        "operations of the nemesis": everything.height - clients.height,
        "operations that are not transactions": clients.height - operations.height,
    }
    return History(_events(_pair(operations, steps), steps, semantics), semantics, skipped, document.cut_at)


def _need(part: Tables) -> int:
    """An invocation and its completion have the same steps, which are events once."""
    operations, steps = part
    invoked = int((operations["type"] == "invoke").gather(steps["operation"]).sum())
    events = operations.height + max(invoked, steps.height - invoked)
    return EVENT_BYTES * events + int(steps["value"].str.len_bytes().sum())


def _of(rows: pl.DataFrame, operations: pl.DataFrame) -> pl.DataFrame:
    """The rows of either table that belong to these operations."""
    return rows.filter(
        np.isin(rows["operation"].to_numpy(), operations["operation"].to_numpy(), kind="table")
    )


def _in_order(operations: pl.DataFrame) -> pl.DataFrame:
    """By `index`, which also names transactions. If some lack or share one, file order takes its place."""
    index = operations["index"]
    if not index.null_count() and (index.diff() > 0).all():
        return operations
    if index.null_count() or index.n_unique() < len(index):
        return operations.with_columns(index=pl.col("operation").cast(pl.Int64))
    return operations.sort("index")


def _transactional(operations: pl.DataFrame, steps: pl.DataFrame) -> pl.DataFrame:
    """Leave out functions that never read or write, such as a test's set-up."""
    if operations["f"].null_count() == operations.height:
        return operations
    functions = _of(operations, steps.filter("well_formed"))["f"].unique().implode()
    return operations.filter(pl.col("f").is_null() | pl.col("f").is_in(functions))


def _validate(operations: pl.DataFrame, steps: pl.DataFrame) -> Semantics:
    refuse(
        operations.filter(pl.col("type").is_null()),
        "this operation has no known type",
        "Give it the type invoke, ok, fail or info",
    )
    refuse(
        operations.filter((_OK & ~pl.col("has_steps")) | (_INVOKE & pl.col("odd_value"))),
        "this operation's value is not a list of reads and writes",
        _WORKLOADS,
    )
    refuse(steps.filter(~pl.col("well_formed")), "this is not a read or a write", _STEP_FORM)
    writes, reads = steps.filter(~_READ), _of(steps, operations.filter(_OK)).filter(_READ)
    refuse(
        writes.filter(pl.col("value").is_null() | pl.col("is_list")),
        "this write has no plain value",
        _STEP_FORM,
    )
    lists = writes["action"][0] == "append" if writes.height else reads["is_list"].any()
    mixed = "Keep each workload in a file of its own"
    refuse(writes.filter((pl.col("action") == "append") != lists), "appends and writes are mixed", mixed)
    refuse(
        reads.filter(pl.col("value").is_not_null() & (pl.col("is_list") != lists)),
        "this read of a list gives no list" if lists else "this read of a register gives a list",
        mixed,
    )
    return "list-append" if lists else "rw-register"


def _pair(operations: pl.DataFrame, steps: pl.DataFrame) -> pl.DataFrame:
    """A row for each transaction: where it began and ended, and the operation that has its steps."""
    invocation, began = _invocations(operations, steps)
    places = np.arange(operations.height)
    is_invocation = operations.select(_INVOKE).to_series().to_numpy()
    own = where(~marked(len(places), invocation[invocation != NONE]))
    invoked, begun = (
        operations.select(
            pl.col("operation", "has_steps", "index", "line", "time").gather(or_null(column[own]))
        )
        for column in (np.where(is_invocation, places, each) for each in (invocation, began))
    )
    transactions = operations[own].with_columns(
        begin_index=begun["index"],
        begin_line=begun["line"],
        begin_time=begun["time"],
        operation=pl.when(~_OK & invoked["has_steps"]).then(invoked["operation"]).otherwise("operation"),
    )

    # With no process, nothing says which completion answers an invocation. One counts only if completions
    # don't account for its writes, since then it may have taken effect unseen.
    loose = _INVOKE & pl.col("process").is_null()
    if not transactions.select(loose.any()).item():
        return transactions
    turn = pl.int_range(pl.len()).over("key", "value").alias("turn")
    unanswered, answered = (
        _of(steps.filter(~_READ), transactions.filter(which)).with_columns(turn)
        for which in (loose, ~_INVOKE & pl.col("process").is_null())
    )
    unanswered = unanswered.join(answered, ["key", "value", "turn"], "anti")
    return transactions.filter(~loose | pl.col("operation").is_in(unanswered["operation"].implode()))


def _invocations(operations: pl.DataFrame, steps: pl.DataFrame) -> tuple[Ints, Ints]:
    """For each completion, the place of the invocation that it answers, and of the earliest that it may.

    A process should have one open at a time. If it has more, a completion answers one with the same steps.
    """
    process = operations["process"]
    order = where(process.is_not_null().to_numpy())
    number = process.rank("dense").fill_null(0).to_numpy().astype(np.int32)
    order = order[sort_order(number[order])]
    invokes = operations.select(_INVOKE).to_series().to_numpy()[order]
    follows_invocation = np.roll(invokes, 1) & ~changes(number[order])
    invocation = filled(operations.height, NONE)
    invocation[order[follows_invocation & ~invokes]] = np.roll(order, 1)[follows_invocation & ~invokes]
    began = invocation.copy()

    busy = where(np.isin(number, number[order[follows_invocation & invokes]]))
    if not len(busy):
        return invocation, began
    request = pl.format("{} {} {}", "action", "key", pl.when(_READ).then(pl.lit("")).otherwise("value"))
    requests = _of(steps, operations[busy]).group_by("operation").agg(request=request.str.join("\n"))
    rows = operations[busy].join(requests, "operation", "left", maintain_order="left")
    invocation[busy] = began[busy] = NONE
    waiting = defaultdict[tuple[int, str | None], deque[int]](deque)
    since: dict[tuple[int, str | None], int] = {}
    for place, (client, kind, asked) in zip(
        busy.tolist(), rows.select("process", "type", "request").rows(), strict=True
    ):
        call = client, asked
        if kind == "invoke":
            since[call] = since[call] if waiting[call] else place
            waiting[call].append(place)
        elif waiting[call]:
            invocation[place], began[place] = waiting[call].popleft(), since[call]
    return invocation, began


def _stated_times(transactions: pl.DataFrame) -> tuple[pl.Expr, pl.Expr] | None:
    """When each began and ended, where the history says more than its order does. They are only hints."""
    committed = transactions.filter(_OK)
    if committed.height and not committed["commit_ts"].null_count():
        return pl.lit(None), pl.col("commit_ts")
    if not committed["time"].null_count() and not committed["time"].is_sorted():
        return pl.col("begin_time"), pl.col("time")
    return None


def _events(transactions: pl.DataFrame, steps: pl.DataFrame, semantics: Semantics) -> pl.DataFrame:
    """Each event is gathered from the row of its transaction, and that of its step if it has one."""
    kind, operation = transactions["type"], transactions["operation"].to_numpy()
    step_operation = steps["operation"].to_numpy()
    owner = filled(max(operation.max(initial=0), step_operation.max(initial=0)) + 1, NONE)
    owner[operation] = np.arange(len(operation))
    owner = owner[step_operation]
    is_ok, is_read = (kind == "ok").to_numpy(), (steps["action"] == "r").to_numpy()
    accesses = where((owner != NONE) & (np.append(is_ok, False)[owner] | ~is_read))
    begins, ends = where(present(transactions["begin_index"])), where(is_ok | (kind == "fail").to_numpy())

    def column(of_begins: Ints, of_accesses: Ints, of_ends: Ints) -> Ints:
        return np.concatenate([of_begins, of_accesses, of_ends])

    index, line = transactions["index"].to_numpy(), transactions["line"].to_numpy()
    order = sort_order(
        column(integers(transactions["begin_index"])[begins], index[owner[accesses]], index[ends])
    )
    op = column(
        filled(len(begins), Op.SPAWN),
        np.where(is_read[accesses], Op.READ, Op.WRITE),
        np.where(is_ok[ends], Op.COMMIT, Op.ROLLBACK),
    )[order]
    lines = column(
        integers(transactions["begin_line"])[begins], steps["line"].to_numpy()[accesses], line[ends]
    )
    transaction = column(begins, owner[accesses], ends)[order]
    step = column(
        filled(len(begins), len(accesses)), np.arange(len(accesses)), filled(len(ends), len(accesses))
    )

    own = steps.select("key", "value")[accesses]
    own = own.with_columns(
        key_names(own["key"]).cast(NAME),
        own["value"].fill_null("[]") if semantics == "list-append" else "value",
    )
    processes = transactions["process"].unique()
    agents = transactions["process"].replace_strict(
        processes, ("process " + processes.cast(pl.String)).cast(NAME)
    )
    names = transactions.select(branch=pl.format("T{}", "index").cast(NAME), agent=agents)
    events = pl.concat([own, own.clear(1)])[step[order]].with_columns(
        *names[transaction], op=pl.Series(OP_NAMES, dtype=OP).gather(op), line=pl.Series(lines[order])
    )
    if times := _stated_times(transactions):
        began, ended = transactions.select(began=times[0], ended=times[1])[transaction].cast(pl.String)
        is_spawn, is_commit = pl.col("op") == "spawn", pl.col("op") == "commit"
        events = events.with_columns(detail=pl.when(is_spawn).then(began).when(is_commit).then(ended))
    return events
