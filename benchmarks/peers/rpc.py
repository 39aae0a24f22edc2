"""One volume from the shipped daemon, beside the empty call, as ``make bench`` times them."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from benchmarks import work
from benchmarks.fleets import RACK, Pools
from benchmarks.peers.figures import progress
from benchmarks.rig import Rig

_MOST_AGENTS = 1000
_ALMOST_IDLE = 1000  # hosts


def measure(directory, broker, sizes, tiny):
    """Yields each size with its samples."""

    def rig_for(hosts):
        fleet = Pools(hosts, per_agent=max(RACK, hosts // _MOST_AGENTS))
        return Rig(directory / str(hosts), broker, fleet)

    # Every rig must wait a report interval, so the almost idle ones wait beside the next larger.
    # That one is timed, and ended, first.
    together = 1 + sum(hosts <= _ALMOST_IDLE for hosts in sizes)
    for group in [sizes[:together], *([hosts] for hosts in sizes[together:])]:
        progress(f"RPC: {' and '.join(f'{hosts:,}' for hosts in group)} pools")
        with contextlib.ExitStack() as stack:
            rigs = {hosts: stack.enter_context(rig_for(hosts)) for hosts in reversed(group)}
            with ThreadPoolExecutor(len(rigs)) as starters:
                list(starters.map(Rig.start, rigs.values()))
            for hosts, rig in rigs.items():
                with rig:
                    samples = work.single(rig, 10 if tiny else 200)
                yield hosts, {"billet-rpc": samples.work, "empty-call": samples.baseline}
