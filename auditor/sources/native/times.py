"""Timestamps in any unambiguous spelling to nanoseconds since the epoch."""

import re
from functools import partial

import polars as pl

from auditor.core.errors import AuditorError
from auditor.sources.cells import blank_out, in_turn

_LIMIT = 9_200_000_000
"""About the most seconds that 64 bits of nanoseconds hold. A greater number has a finer unit."""
_YEAR_1900, _YEAR_2200 = -2_208_988_800 * 10**9, 7_258_118_400 * 10**9
_ISO_SHAPE = re.compile(r"[\d-]{10}([T ])[\d:]{8}(?:\.(\d{3}|\d{6}|\d{9}))?(Z|([+-])([01]\d):?([0-5]\d))?")
_PARTS = (
    r"^(?:[A-Z]{3}, )?(?<date>[0-9]{4}[/.-][0-9]{1,2}[/.-][0-9]{1,2}|[0-9]{8}|.{3,14}[ ./-][0-9]{4})"
    r"(?:(?:T|,? +)(?<hour>[0-9]{1,2}):?(?<minute>[0-5][0-9])"
    r"(?::?(?<second>[0-5][0-9])(?:[.,](?<fraction>[0-9]+))?)?(?:\s?(?<half>[AP])M)?)?"
    r" ?(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<zone>[01][0-9])(?::?(?<zone_minute>[0-5][0-9]))?)?(?:\[[\w/+-]+\])?$"
)
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y")
_VAGUE = (
    r"(?i)^\s*(?:[0-9]{1,2}[/.-][0-9]{1,2}[/.-](?:[0-9]{2}|[0-9]{4})(?:,? +|$))?"
    r"(?:[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?:[.,][0-9]+)?(?:\s?[AP]M)?)?\s*$"
)


def nanoseconds(cells: pl.Series, time_format: str | None = None) -> pl.Series:
    if isinstance(cells.dtype, pl.Datetime):
        scale = {"ms": 10**6, "us": 10**3, "ns": 1}[cells.dtype.time_unit]
        ticks = cells.to_physical()
        return blank_out(ticks, ticks.abs() > _LIMIT * 10**9 // scale) * scale
    if time_format:
        return in_turn(cells.cast(pl.String), partial(_as_told, layout=time_format), nanoseconds)
    if cells.dtype.is_integer():
        return _epoch(cells)
    first = next(iter(cells.drop_nulls().head(1)), "")
    if shape := _ISO_SHAPE.fullmatch(first):
        # A layout of fixed width parses four times as fast as a general one.
        between, fraction, zone, sign, hours, minutes = shape.groups("")
        layout = f"%Y-%m-%d{between}%H:%M:%S{fraction and f'.%{len(fraction)}f'}{zone}"
        ahead = (int(f"{sign}0{hours}") * 60 + int(f"{sign}0{minutes}")) * 60 * 10**9
        return in_turn(
            cells, lambda cells: _iso(cells, layout) - ahead, _zoned, _unzoned, _fractional_epoch, _by_parts
        )
    return in_turn(cells, _whole_epoch, _fractional_epoch, _zoned, _unzoned, _by_parts)


def is_vague(cells: pl.Series) -> pl.Series:
    """Times as a spreadsheet saves them: with day and month in the order of its country, or with no date."""
    return cells.cast(pl.String).str.contains(_VAGUE)


def _whole_epoch(cells: pl.Series) -> pl.Series:
    return _epoch(cells.cast(pl.Int64, strict=False))


def _fractional_epoch(cells: pl.Series) -> pl.Series:
    """By way of decimals, as a float has too few digits for nanoseconds."""
    billionths = cells.str.strip_chars().cast(pl.Decimal(38, 9), strict=False).to_physical()
    in_64_bits = billionths.cast(pl.Int64, strict=False)
    if in_64_bits.null_count() == billionths.null_count() and (in_64_bits.abs() < _YEAR_2200).all():
        return in_64_bits  # They are seconds.
    whole, rest = billionths.to_frame().select(whole=pl.first() // 10**9, rest=pl.first() % 10**9)
    return _epoch(whole.cast(pl.Int64, strict=False), rest.cast(pl.Int64))


def _epoch(whole: pl.Series, billionths: pl.Series | int = 0) -> pl.Series:
    """The size of a number tells its unit."""
    if whole.null_count() == len(whole):
        return whole
    size = pl.first().abs()
    unit = pl.when(size < _LIMIT).then(10**9).when(size < _LIMIT * 10**3).then(10**6)
    scale = whole.to_frame().select(unit.when(size < _LIMIT * 10**6).then(10**3).otherwise(1)).to_series()
    scale = scale.cast(pl.Int64)
    times = whole * scale + scale * billionths // 10**9
    # A clock that counts from start-up would seem to jump back as it passed from one unit into the next.
    return blank_out(times, times >= _YEAR_2200)


def _zoned(cells: pl.Series) -> pl.Series:
    return _iso(cells, "%+")


def _unzoned(cells: pl.Series) -> pl.Series:
    return _iso(cells.str.replace(" ", "T", literal=True), "%Y-%m-%dT%H:%M:%S%.f")


def _iso(cells: pl.Series, layout: str) -> pl.Series:
    times = cells.str.to_datetime(layout, time_unit="ns", strict=False, cache=False).to_physical()
    # polars wraps years that don't fit, and takes 26 for a year.
    is_dash = cells.cast(pl.Binary).bin.get(4, null_on_oob=True).eq_missing(ord("-"))
    return blank_out(times, (cells < "19") | (cells >= "22") | ~is_dash)


def _as_told(cells: pl.Series, layout: str) -> pl.Series:
    """`%f` is a fraction of any length, as in Python."""
    if ",%f" in layout:
        cells = cells.str.replace(r"(:[0-9]{2}),([0-9])", "$1.$2")
    try:
        moments = cells.str.strip_chars().str.to_datetime(
            re.sub(r"[.,]%f", "%.f", layout), time_unit="us", strict=False
        )
    except pl.exceptions.PolarsError as error:
        fix = "Give the whole date and time, as in %d/%m/%Y %H:%M:%S"
        raise AuditorError(f"time_format {layout!r} can't be used. {fix}") from error
    return _in_range(moments)


def _in_range(moments: pl.Series) -> pl.Series:
    micros = moments.dt.epoch("us")
    return blank_out(micros, (micros < _YEAR_1900 // 1000) | (micros >= _YEAR_2200 // 1000)) * 1000


def _by_parts(cells: pl.Series) -> pl.Series:
    """Any of the dates, with any clock and any zone."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    parts = cells.str.strip_chars().str.to_uppercase().str.extract_groups(_PARTS).struct.unnest()
    dates = [partial(_date, layout=layout) for layout in _DATES]
    half, hour = pl.col("half"), number("hour")
    hour = (
        pl.when(half.is_null() & (hour < 24)).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "P"))
    )
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    zone = sign * (number("zone") * 60 + number("zone_minute"))
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    fraction = pl.col("fraction").str.head(9).str.pad_end(9, "0").cast(pl.Int64).fill_null(0)
    clock = parts.select(seconds * 10**9 + fraction).to_series()
    return (in_turn(parts["date"], *dates, _slashed_date) + clock).alias(cells.name)


def _date(cells: pl.Series, layout: str) -> pl.Series:
    return _in_range(cells.str.to_date(layout, strict=False))


def _slashed_date(cells: pl.Series) -> pl.Series:
    """Only where the order of day and month is plain, or makes no difference."""
    american, other = _date(cells, "%m/%d/%Y"), _date(cells, "%d/%m/%Y")
    return blank_out(american.fill_null(other), american != other)
