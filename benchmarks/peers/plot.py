"""Median latency against fleet size. With no background, it suits light and dark pages."""

import matplotlib
from matplotlib.figure import Figure

from benchmarks.peers.figures import rounded

_INK = "#777f89"
_ORANGE, _BLUE, _GREEN, _PURPLE = "#d1620f", "#2b7fe0", "#1c9458", "#a35bd6"
# A colour for each comparison. Billet is the solid line in each, and the legend's second column.
_LINES = {
    "nova-pinned": ("nova-scheduler, a pinned server", _PURPLE, "--"),
    "nova": ("nova-scheduler", _ORANGE, "--"),
    "cinder": ("Cinder's scheduler, decision only", _GREEN, "--"),
    "empty-call": ("An empty RPC call", _BLUE, "--"),
    "billet-pinned": ("Billet, a pinned server through Nova's RPC", _PURPLE, "-"),
    "billet-nova": ("Billet, through Nova's RPC and Placement", _ORANGE, "-"),
    "billet-decision": ("Billet, decision only", _GREEN, "-"),
    "billet-rpc": ("Billet over RPC, with a durable claim", _BLUE, "-"),
}
_STYLE = {
    "svg.fonttype": "none",  # Text stays text, which keeps the file small.
    "svg.hashsalt": "billet",  # The same figures give the same file.
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 10,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), _INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), _INK),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right"), False),
}


def draw(figures, path):
    """The suffix of ``path`` chooses the format."""
    lines = {name: points for name in _LINES if (points := figures.medians(name))}
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(8, 5.6), layout="constrained")
        axes = figure.subplots()
        for name, points in lines.items():
            _draw_line(axes, name, points)
        axes.set(xscale="log", yscale="log", ylabel="Median time for one request (ms)")
        axes.set_xlabel(f"Hosts{_limit_note(lines)}")
        axes.minorticks_off()
        axes.margins(x=0.12, y=0.08)
        axes.set_xticks(sorted({hosts for points in lines.values() for hosts in points}))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda value, _: rounded(value))
        axes.grid(color=_INK, alpha=0.2)
        figure.legend(loc="outside upper center", ncols=2, frameon=False, handlelength=3)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


def _draw_line(axes, name, points):
    label, colour, dashes = _LINES[name]
    axes.plot(list(points), list(points.values()), dashes, color=colour, marker=".", label=label)
    hosts, latency = max(points.items())
    # Billet's RPC ends just above the empty call, so that one's figure goes below its line.
    lift = {"empty-call": -9, "billet-rpc": 1}.get(name, -3)
    place = {"xytext": (6, lift), "textcoords": "offset points"}
    axes.annotate(f"{rounded(latency)} ms", (hosts, latency), color=colour, **place)


def _limit_note(lines):
    largest = max(max(points) for points in lines.values())
    peers = max((max(lines[name]) for name in ("nova", "cinder") if name in lines), default=largest)
    return f" (Nova and Cinder were run only as far as {peers:,})" if peers < largest else ""
