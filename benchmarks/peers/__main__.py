"""Times Billet beside Cinder's and Nova's schedulers, prints a Markdown table, and plots it."""

import argparse
import contextlib
import functools
import importlib.util
import tempfile
import traceback
from pathlib import Path

from benchmarks.peers import cinder, nova, rpc
from benchmarks.peers.figures import HEADING, Figures, progress
from benchmarks.rig import ROOT
from tests.support.openstack.peers import PEERS
from tests.support.rabbitmq import RabbitMQ

PARTS = ("cinder", "rpc", "nova", "pinned")
SIZES = (100, 1000, 10_000, 100_000)
SMALLEST = 100  # A smaller fleet may have no node for a request.
LARGEST_FOR_PEERS = 10_000
FIGURES = Path(__file__).with_name("figures.json")
PLOT = ROOT / "docs/latency.svg"


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)}")
    add("--tiny", action="store_true", help="a small fleet and few calls; keeps no file unasked")
    add("--sizes", nargs="+", type=int, metavar="HOSTS", help="fleet sizes, in place of the usual")
    add("--figures", type=Path, help=f"JSON to merge into ({FIGURES.relative_to(ROOT)})")
    add("--plot", type=Path, help=f"an SVG or PNG to write ({PLOT.relative_to(ROOT)})")
    add("--redraw", action="store_true", help="measure nothing: print and plot the kept figures")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    if given.sizes and min(given.sizes) < SMALLEST:
        parser.error(f"--sizes must be {SMALLEST} or more")
    # Better now than after minutes of measuring.
    for path in filter(None, (given.figures, given.plot)):
        if not path.parent.is_dir():
            parser.error(f"there is no directory {path.parent}")
    if given.plot and given.plot.suffix not in (".svg", ".png"):
        parser.error("--plot must end in .svg or .png")
    if not importlib.util.find_spec("matplotlib"):
        parser.error("the plot needs matplotlib: install the bench extra")
    if not (given.redraw or given.parts == ["rpc"] or PEERS.exists()):
        parser.error(f"{PEERS} is missing: `make bench-peers` installs it")
    return given


def measure(given, scratch, figures):
    """Returns the parts that failed. One failure does not cost the others their figures."""
    sizes = sorted(set(given.sizes or ([SMALLEST] if given.tiny else SIZES)))
    for_peers = sizes if given.sizes else [size for size in sizes if size <= LARGEST_FOR_PEERS]
    failed = []
    with contextlib.ExitStack() as stack:

        @functools.cache
        def broker():
            return stack.enter_context(RabbitMQ(scratch / "broker", vhosts=2 * len(sizes) + 3))

        parts = {
            "cinder": lambda here: cinder.measure(here, for_peers, given.tiny),
            "rpc": lambda here: rpc.measure(here, broker(), sizes, given.tiny),
            "nova": lambda here: nova.measure(here, broker(), for_peers, given.tiny),
            "pinned": lambda here: nova.measure_pinned(here, broker(), for_peers[-1], given.tiny),
        }
        for name in dict.fromkeys(given.parts or PARTS):
            (scratch / name).mkdir()
            try:
                with contextlib.closing(parts[name](scratch / name)) as results:
                    for hosts, samples in results:
                        figures.record(hosts, samples)
            except Exception:
                traceback.print_exc()
                failed.append(name)
    return failed


def main():
    given = parse()
    from benchmarks.peers.plot import draw

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        figures = Figures(given.figures or (scratch / FIGURES.name if given.tiny else FIGURES))
        plot = given.plot or (scratch / PLOT.name if given.tiny else PLOT)
        print(HEADING, *(figures.rows() if given.redraw else ()), sep="\n", flush=True)
        failed = [] if given.redraw else measure(given, scratch, figures)
        if figures.rows():
            draw(figures, plot)
            progress(f"Drew {plot}")
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")
    if not figures.rows():
        raise SystemExit("There are no figures to draw.")


if __name__ == "__main__":
    main()
