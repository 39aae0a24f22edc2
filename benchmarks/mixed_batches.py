"""Prints the CPU time that a scheduler takes to place each seeded batch of mixed servers."""

import time
from statistics import mean, median

from tests.support.mixed_batches import HOST, MIXES, MixedBatch

SEEDS = range(20)


def cpu_seconds(batch):
    """For one ``select_destinations``, with its commit, in this process."""
    cloud = batch.cloud()
    start = time.process_time()
    answer = cloud.select_destinations(request={"items": batch.items})
    spent = time.process_time() - start
    cloud.ledger.close()
    if faults := batch.faults({chosen["consumer"]: chosen["host"] for chosen in answer}):
        raise SystemExit(f"the placement is not valid: {faults[0]}")
    return spent


def share_used(batches, resource):
    used = mean(batch.used[host][resource] for batch in batches for host in batch.racks)
    return used / HOST[resource]


def main():
    print("| Groups | VCPUs, memory in use | Median | Slowest | Goal |")
    print("| --- | --- | --- | --- | --- |")
    for name, policies in MIXES.items():
        batches = [MixedBatch(seed, policies) for seed in SEEDS]
        used = ", ".join(f"{share_used(batches, resource):.0%}" for resource in HOST)
        seconds = [cpu_seconds(batch) for batch in batches]
        print(f"| {name} | {used} | {median(seconds):.2f} s | {max(seconds):.2f} s | 1 s |")


if __name__ == "__main__":
    main()
