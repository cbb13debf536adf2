"""The text format of Plume and PolySI: `r(key,value,client,transaction)` or `w(...)` on each line."""

from collections.abc import Iterator
from typing import IO

import polars as pl

from auditor.config import Config
from auditor.events.table import NAME, OP
from auditor.sources.histories.events import CHUNK_CHARACTERS, EVENT_BYTES, History, gather, refuse

_ABORTED = -1
_COLUMNS = {"op": pl.String, "key": pl.UInt64, "value": pl.UInt64, "client": pl.UInt64, "txn": pl.Int64}
_LINE = r"^_[rwRW]_\(_(?:[0-9]+_,_){3}-?[0-9]+_\)_$".replace("_", r"[ \t]*")
_TO_CSV = bytes.maketrans(b"(RW", b",rw")
_FORM = "Write each line as r(key,value,client,transaction) or w(...), with four integers"


def read_plume(text: IO[str], config: Config) -> History:
    operations = pl.concat(gather(_operations(text), _need, config))
    aborted, writes, zero = pl.col("txn") == _ABORTED, pl.col("write"), pl.col("value") == 0
    committed = operations.filter(~aborted)
    transactions = committed.group_by("txn", maintain_order=True).agg(
        pl.col("client").first(),
        pl.col("line").last(),
        clients_differ=pl.col("client").min() != pl.col("client").max(),
        only_zeros=(writes & zero).all(),
    )
    refuse(
        transactions.filter("clients_differ"),
        "this transaction also has lines of another client",
        "Give each transaction a number that no other in the file has",
    )
    # Every key starts at 0. A client that begins by writing only zeros just spells that out.
    sets_up = pl.col("only_zeros") & pl.col("client").is_first_distinct()
    setup = pl.col("txn").is_in(transactions.filter(sets_up)["txn"].implode())
    kept = operations.filter(~setup & (writes | ~aborted))
    rewritten = kept.filter(writes & zero & ~aborted)["key"].implode()
    initial, is_rewritten = ~writes & zero, pl.col("key").is_in(rewritten)

    accesses = kept.with_columns(
        op=pl.when(writes).then(pl.lit("write", OP)).otherwise(pl.lit("read", OP)),
        value=pl.when(~initial | is_rewritten).then("value"),
        # Such a read may have seen the initial state too.
        absent=pl.when(initial & is_rewritten).then(True),
    )
    ends = [
        transactions.filter(~sets_up).select("txn", "client", "line", op=pl.lit("commit", OP)),
        kept.filter(aborted).tail(1).select("txn", "line", op=pl.lit("rollback", OP)),
    ]
    events = pl.concat([accesses, *ends], how="diagonal").sort("line", maintain_order=True)
    return History(
        events.select(
            "op",
            "line",
            "absent",
            key=pl.col("key").cast(pl.String).cast(NAME),
            value=pl.col("value").cast(pl.String),
            branch=pl.when(aborted).then(pl.lit("aborted")).otherwise(pl.format("T{}", "txn")).cast(NAME),
            client=pl.when(~aborted).then(pl.col("client").cast(pl.String)).cast(NAME),
        ),
        "rw-register",
        {
            "reads of aborted transactions": operations.filter(aborted & ~writes).height,
            "writes of the initial zeros": operations.filter(setup).height,
        },
    )


def _need(operations: pl.DataFrame) -> int:
    return EVENT_BYTES * (operations.height + operations["txn"].n_unique())


def _operations(text: IO[str]) -> Iterator[pl.DataFrame]:
    first_line = 1
    while True:
        chunk = text.read(CHUNK_CHARACTERS) + text.readline(CHUNK_CHARACTERS)
        lines = pl.Series("text", [chunk]).str.split("\n").explode().to_frame()
        numbered = lines.with_row_index("line", first_line).filter(pl.col("text").str.contains(r"\S"))
        refuse(numbered.filter(~pl.col("text").str.contains(_LINE)), "this line is not an operation", _FORM)
        cells = numbered["text"].str.join("\n").item().encode().translate(_TO_CSV, b") \t")
        table = pl.read_csv(
            cells, has_header=False, schema=_COLUMNS, ignore_errors=True, raise_if_empty=False
        )
        table = table.with_columns(numbered["line"])
        refuse(
            table.filter(pl.any_horizontal(pl.all().is_null())), "a number here doesn't fit 64 bits", _FORM
        )
        yield table.select(pl.exclude("op"), write=pl.col("op") == "w")
        first_line += lines.height - 1
        if not chunk:
            return
