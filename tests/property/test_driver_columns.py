"""A driver function gives the same on columns as it does for one pool at a time."""

import random
from unittest import mock

from scheduler.engine.expressions import driver_columns
from tests.property.examples import seeds
from tests.support.simulated import Simulated, volume

FIGURES = ["free_capacity_gb", "total_capacity_gb", "allocated_capacity_gb", "total_volumes"]
OTHERS = ["provisioned_capacity_gb", "capacity_utilization", "tier", "storage_protocol", "host"]
CONSTANTS = ["0", "1", "2.5", "50", "100", "'FC'", "volume.size", "qos.huge", "qos.odd"]
SIGNS = ["+", "-", "*", "/", "^", "<", ">=", "==", "!=", "and", "or"]
QOS = {"huge": "1" + "0" * 30, "odd": "nan"}


def function(chance, depth=3):
    if not depth or chance.random() < 0.15:
        if chance.random() < 0.4:
            return chance.choice(CONSTANTS)
        scope = chance.choice(["stats", "stats", "capabilities"])
        return f"{scope}.{chance.choice(FIGURES * 3 + OTHERS)}"
    a, b, c = (function(chance, depth - 1) for _ in range(3))
    shapes = [f"({a} {sign} {b})" for sign in SIGNS]
    shapes += [f"({a} ? {b} : {c})", f"({a} < {b} < {c})", f"(not {a})", f"(-{a})"]
    return chance.choice([*shapes, f"min({a}, {b})", f"max({a}, {b}, {c})", f"abs({a})"])


def pool(chance, number, text, odd):
    entry = {
        "pool_name": f"p{number}",
        "total_capacity_gb": chance.choice([100, 200.5]),
        "free_capacity_gb": chance.choice([50, 60.7, 99]),
        "allocated_capacity_gb": chance.choice([0, 1, 20]),
        "total_volumes": chance.randrange(3),
        "capacity_utilization": chance.choice([0, 37.5]),
        "tier": chance.choice([1, 1, 1, True, "gold"]),
        "storage_protocol": chance.choice(["FC", "FC", "NFS"]),
        "filter_function": text,
        "goodness_function": text,
    }
    if odd and chance.random() < 0.5:
        key = chance.choice([*FIGURES, "filter_function"])
        entry[key] = chance.choice(["70.5", None, 10**400 if key == "total_volumes" else 5])
    return {key: value for key, value in entry.items() if value is not None}


def verdicts(cloud):
    (item,) = cloud.explain(request={"items": [volume(7, qos_specs=QOS)]})["items"]
    return item


def test_columns_and_single_pools_agree():
    options = [{"volume_filters": "DriverFilter"}, {"volume_weighers": "GoodnessWeigher"}]
    clouds, on_columns = [Simulated(**each) for each in options], []
    real = driver_columns._results

    def counted(*arguments):
        on_columns.append(found := real(*arguments))
        return found

    for cloud in clouds:
        cloud.manager.report("volume", "a@x", {"pools": [pool(random.Random(0), 0, "", False)]})
        cloud.select(volume(3, "claimed"))
    for seed in seeds(200):
        chance = random.Random(seed)
        text, odd = function(chance, chance.randint(1, 3)), chance.random() < 0.3
        pools = [pool(chance, number, text, odd) for number in range(8)]
        for cloud in clouds:
            cloud.manager.report("volume", "a@x", {"pools": pools})
            with mock.patch.object(driver_columns, "_results", counted):
                together = verdicts(cloud)
            with mock.patch.object(driver_columns, "_results", return_value=None):
                assert verdicts(cloud) == together, f"BILLET_SEED={seed}: {text}"
    assert any(found and hasattr(found[0], "dtype") for found in on_columns)
