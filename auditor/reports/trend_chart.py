"""A trend as one HTML file with no script: a bar chart for each signature."""

from html import escape

from auditor.reports.phrases import plain
from auditor.reports.trend import Night, Series, Trend, cell_text, rate_text, trend_headline

_MOST_CHARTS = 500
_MOST_FIGURES = 8
"""Past so many nights, only the highest bar has its figure written on it."""
_TOP, _HEIGHT = 18, 84

# Widths in the charts are percentages and there is no viewBox, so text keeps its size on a phone.
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --dim: #667080; --error: #c4232f; --warning: #a86500;
  --good: #18753c; --new: #7b3fc4 }
@media (prefers-color-scheme: dark) { :root { --dim: #9aa4b2; --error: #f47078; --warning: #e3a941;
  --good: #5fcb8a; --new: #bd94f4 } }
body { font: 15px/1.4 system-ui, sans-serif; margin: 0 auto; padding: 16px; max-width: 1240px }
h1 { font-size: 22px; margin: 0 } p { margin: 4px 0 } .dim { color: var(--dim) }
main { display: grid; gap: 14px; margin-top: 16px;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, 380px), 1fr)) }
section { border: 1px solid var(--line); border-radius: 8px; padding: 12px; min-width: 0 }
h2 { font-size: 15px; margin: 0 } h2, p { overflow-wrap: anywhere }
svg { display: block; width: 100%; height: 124px; margin-top: 8px; font-size: 12px; fill: var(--dim) }
text { text-anchor: middle } text.first { text-anchor: start } text.last { text-anchor: end }
line { stroke: var(--line) } rect.slot { fill: transparent } g:hover rect.slot { fill: var(--line) }
.error rect.bar { fill: var(--error) } .warning rect.bar { fill: var(--warning) }
.rising { color: var(--error) } .new { color: var(--new) } .falling, .gone { color: var(--good) }
summary { cursor: pointer; color: var(--dim) } table { width: 100%; border-collapse: collapse }
th, td { text-align: right; border-top: 1px solid var(--line); white-space: nowrap; padding-left: 8px }
tr > :first-child { text-align: left; white-space: normal; overflow-wrap: anywhere; padding: 0 }
"""


def trend_chart(trend: Trend) -> str:
    charts = [_section(series, trend.nights) for series in trend.signatures[:_MOST_CHARTS]]
    left_out = len(trend.signatures) - len(charts)
    more = f"<p>… and {left_out:,} more. The JSON form has them all.</p>" if left_out else ""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Audit trend</title>
<style>{_STYLE}</style>
<h1>Audit trend</h1>
<p>{trend_headline(trend)}</p>
<p class="dim">Bars are {trend.unit}, each chart to its own scale. ? is a night that can't tell.</p>
<main>{"".join(charts)}</main>{more}
</html>
"""


def _section(series: Series, nights: list[Night]) -> str:
    rows = "".join(
        f"<tr><td>{_text(night.label)}<td>{_count(night.runs)}<td>{_count(found)}<td>{rate_text(rate)}"
        for night, found, rate in zip(nights, series.findings, series.rates, strict=True)
    )
    follows = f", follows from {_text(series.follows)}" if series.follows else ""
    return (
        f'\n<section class="{series.severity}"><h2>{_text(series.signature)}</h2>'
        f'<p><b class="{series.direction}">{series.direction}</b> '
        f'<span class="dim">· {series.severity}{follows}</span></p>'
        f'<svg role="img" aria-label="{series.direction}">{_bars(series, nights)}{_axis(nights)}</svg>'
        "<details><summary>Figures</summary>"
        f"<table><tr><th>Report<th>Runs<th>Findings<th>Rate{rows}</table></details></section>"
    )


def _bars(series: Series, nights: list[Night]) -> str:
    highest, slot, marks = max(filter(None, series.rates), default=1), 100 / len(nights), []
    peak = series.rates.index(highest) if highest in series.rates else None
    for place, (night, found, rate) in enumerate(zip(nights, series.findings, series.rates, strict=True)):
        left, height = place * slot, max(rate / highest * _HEIGHT, 1) if rate else 0
        top = _TOP + _HEIGHT - height
        figure = rate_text(rate) if len(nights) <= _MOST_FIGURES or rate is None or place == peak else ""
        marks.append(
            f"<g><title>{_text(night.label)}: {cell_text(found, rate)}</title>"
            f'<rect class="slot" x="{left:.2f}%" width="{slot:.2f}%" height="{_TOP + _HEIGHT}"/>'
            f'<rect class="bar" x="{left + slot * 0.15:.2f}%" width="{slot * 0.7:.2f}%" '
            f'y="{top:.1f}" height="{height:.1f}"/>'
            f'<text x="{min(max(left + slot / 2, 4), 96) if rate else left + slot / 2:.2f}%" '
            f'y="{top - 5:.1f}">{figure}</text></g>'
        )
    return "".join(marks)


def _axis(nights: list[Night]) -> str:
    """Three labels fit on a phone. Of more nights, the first and the last are named."""
    base, slot = _TOP + _HEIGHT, 100 / len(nights)
    if len(nights) <= 3:
        labels = [("", (place + 0.5) * slot, night) for place, night in enumerate(nights)]
    else:
        labels = [("first", 0, nights[0]), ("last", 100, nights[-1])]
    return f'<line x2="100%" y1="{base}" y2="{base}"/>' + "".join(
        f'<text class="{anchor}" x="{x:.2f}%" y="{base + 16}">{_text(_tail(night.label))}</text>'
        for anchor, x, night in labels
    )


def _tail(label: str) -> str:
    """Names of nights differ at their ends."""
    return label if len(label) <= 15 else "…" + label[-14:]


def _count(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def _text(text: str) -> str:
    return escape(plain(text, 300))
