"""What has been measured: printed as it comes, and kept as JSON so that runs can be merged."""

import json
import sys
import time
from statistics import median

_BEGAN = time.monotonic()

HEADING = (
    "| Work | Hosts | Billet | Other | Other's median | Other / Billet | Goal |\n"
    "| --- | --- | --- | --- | --- | --- | --- |"
)
GOAL_HOSTS = 10_000
# For each of Billet's series: its work, the series that it is compared with, and the goal.
COMPARISONS = {
    "billet-rpc": ("A volume over RPC", "empty-call", ""),
    "billet-decision": ("A volume, decision only", "cinder", "≥ 500"),
    "billet-commit": ("The same, and Billet's durable commit", "cinder", ""),
    "billet-nova": ("A node, through Nova's RPC and Placement", "nova", "≥ 30"),
    "billet-pinned": ("A pinned server with huge pages, likewise", "nova-pinned", "≥ 100"),
    "billet-restart": ("From a restart to the first answer to Nova", "nova-restart", "≥ 0.33"),
}
OTHERS = {
    "empty-call": "Empty call",
    "cinder": "Cinder's scheduler",
    **dict.fromkeys(("nova", "nova-pinned", "nova-restart"), "nova-scheduler"),
}


def progress(text):
    print(f"[{time.monotonic() - _BEGAN:4.0f} s] {text}", file=sys.stderr, flush=True)


class Figures:
    """The file has ``{series: {hosts: summary}}``. A new figure replaces only its own old one."""

    def __init__(self, path):
        self._path = path
        self._series = json.loads(path.read_text()) if path.exists() else {}

    def record(self, hosts, samples):
        """Keep and print series that were timed together. ``samples`` has each one's seconds."""
        for name, seconds in samples.items():
            summary = {"median": median(seconds), "least": min(seconds), "most": max(seconds)}
            summary = {f"{key}_ms": round(value * 1000, 4) for key, value in summary.items()}
            self._series.setdefault(name, {})[str(hosts)] = {**summary, "samples": len(seconds)}
        self._path.write_text(json.dumps(self._series, indent=1) + "\n")
        for name in filter(samples.__contains__, COMPARISONS):
            print(self._row(name, hosts), flush=True)

    def medians(self, name):
        """Milliseconds by fleet size, smallest fleet first."""
        points = self._series.get(name, {})
        return {int(hosts): points[hosts]["median_ms"] for hosts in sorted(points, key=int)}

    def rows(self):
        return [self._row(name, hosts) for name in COMPARISONS for hosts in self.medians(name)]

    def _row(self, name, hosts):
        work, other, goal = COMPARISONS[name]
        ours, theirs = self.medians(name)[hosts], self.medians(other)[hosts]
        cells = [work, f"{hosts:,}", f"{rounded(ours)} ms", OTHERS[other], f"{rounded(theirs)} ms"]
        cells += [rounded(theirs / ours), goal if hosts == GOAL_HOSTS else ""]
        return f"| {' | '.join(cells)} |"


def rounded(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
