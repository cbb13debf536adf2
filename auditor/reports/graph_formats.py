"""A causal graph as GraphML, DOT or Mermaid."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from auditor.core.terminal import printable
from auditor.reports.phrases import clock
from auditor.reports.writing import Output

if TYPE_CHECKING:
    import networkx as nx

    Graph = nx.DiGraph[int]

Attributes = Mapping[str, Any]

_FILLS = {"evidence": "#fde3e4", "tainted": "#fdf0d5"}
_FATE_COLOURS = {"kept": "#18753c", "discarded": "#8a93a0", "open": "#1d5fd0"}
_CONFLICTS = ("missed", "ww", "wr", "rw")
_LONGEST_LINE = 80

GRAPH = Output(
    "a graph written by `auditor graph`",
    rb'digraph causal \{\n  label=|flowchart TD\n  subgraph b0\[|<\?xml.*<graphml.*attr\.name="fate"',
)


class GraphFormat(NamedTuple):
    endings: tuple[str, ...]
    render: Callable[["Graph"], str]


def graphml(graph: "Graph") -> str:
    import networkx as nx

    safe = graph.copy()
    for attributes in (safe.graph, *safe.nodes.values()):
        attributes.update(
            {name: printable(text) for name, text in attributes.items() if isinstance(text, str)}
        )
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + "\n".join(nx.generate_graphml(safe)) + "\n"


def dot(graph: "Graph") -> str:
    lines = ["digraph causal {", f"  label={_dot_text(graph.graph['run'])}; labelloc=t; fontname=Helvetica;"]
    lines.append('  node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica];')
    lines.append("  edge [fontname=Helvetica, fontsize=10];")
    for number, ((name, fate), events) in enumerate(_by_branch(graph).items()):
        lines.append(f"  subgraph cluster_{number} {{")
        lines.append(f'    label={_dot_text(*name)}; color="{_FATE_COLOURS[fate]}";')
        for node, event in events.items():
            fill = f', fillcolor="{_FILLS[event["role"]]}"' if "role" in event else ""
            lines.append(f"    e{node} [label={_dot_text(*_label(event))}{fill}];")
        lines.append("  }")
    for (source, target), edge in graph.edges.items():
        kind = edge["kind"]
        style = "color=gray60" if kind == "next" else f'label="{kind}"'
        if kind in _CONFLICTS:
            style += ', color="#c4232f", fontcolor="#c4232f", style=dashed'
        lines.append(f"  e{source} -> e{target} [{style}];")
    return "\n".join([*lines, "}\n"])


def mermaid(graph: "Graph") -> str:
    lines = ["flowchart TD"]
    for number, ((name, _), events) in enumerate(_by_branch(graph).items()):
        lines.append(f"  subgraph b{number}[{_mermaid_text(*name)}]")
        for node, event in events.items():
            role = f":::{event['role']}" if "role" in event else ""
            lines.append(f"    e{node}[{_mermaid_text(*_label(event))}]{role}")
        lines.append("  end")
    for (source, target), edge in graph.edges.items():
        kind = edge["kind"]
        arrow = "-->" if kind == "next" else f"-.->|{kind}|" if kind in _CONFLICTS else f"-->|{kind}|"
        lines.append(f"  e{source} {arrow} e{target}")
    lines += [f"  classDef {role} fill:{fill},color:#000" for role, fill in _FILLS.items()]
    return "\n".join(lines) + "\n"


def _by_branch(graph: "Graph") -> dict[tuple[tuple[str, ...], str], dict[int, Attributes]]:
    """By the lines that name a branch, and its fate."""
    several_runs = len({event["run"] for event in graph.nodes.values()}) > 1
    groups: dict[tuple[tuple[str, ...], str], dict[int, Attributes]] = defaultdict(dict)
    for node, event in graph.nodes.items():
        name = f"{event['branch']} ({event['fate']})", *[f"in {event['run']}"] * several_runs
        groups[name, event["fate"]][node] = event
    return groups


def _label(event: Attributes) -> list[str]:
    version = event.get("version") and f"v{event['version']}"
    words = [event["op"], event.get("key"), version, event.get("source")]
    value = [f"= {event['value']}"] if "value" in event else []
    time = f", {clock(event['ts'])}" if "ts" in event else ""
    return [" ".join(filter(None, words)), *value, f"line {event['line']}{time}"]


def _short(line: str) -> str:
    """Cut in the middle, since names often differ only at their ends."""
    half = _LONGEST_LINE // 2
    return printable(line if len(line) <= _LONGEST_LINE else f"{line[:half]}…{line[-half:]}")


def _dot_text(*lines: str) -> str:
    """Graphviz reads backslash escapes and HTML entities even inside quotes."""
    escaped = (re.sub(r'[\\"]', r"\\\g<0>", _short(line)).replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _mermaid_text(*lines: str) -> str:
    """Mermaid reads HTML, Markdown and its own directives inside quotes, so punctuation goes by number."""
    escaped = (re.sub(r"[^\w ,()=/-]|_", lambda match: f"#{ord(match[0])};", _short(line)) for line in lines)
    return '"' + "<br>".join(escaped) + '"'


GRAPH_FORMATS = {
    "dot": GraphFormat((".dot", ".gv"), dot),
    "mermaid": GraphFormat((".mmd", ".mermaid"), mermaid),
    "graphml": GraphFormat((".graphml",), graphml),
}
