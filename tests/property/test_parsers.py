"""Arbitrary and almost valid text for each parser: a result, or one clear message."""

import contextlib
import json
import random

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from oslo_config import cfg

from scheduler import files, options
from scheduler.cli import adoption, topology_file, topology_sheet
from scheduler.engine.expressions import extra_specs, functions
from scheduler.manager.profiles import ProfileSource
from scheduler.model.errors import BadInput, InvalidRequest
from scheduler.model.request import parse_request
from scheduler.simulate import play
from tests.property.examples import examples, seeds
from tests.support import calls
from tests.support.calls import CALLS, item, paths, running_cloud, spoiled
from tests.support.notes import add_note

OPERATORS = "= == != >= <= s== s!= s< s<= s> s>= <in> <is> <or>"
TOKENS = """
    ( ) ( ) , ? : + - * / ^ < <= == <> && || ! not and or abs( min( max( 0 1 2.5 .5 1. 'a' " True
    stats.free_capacity_gb stats.nothing volume.size capabilities.odd capabilities.disk a.b.c
"""
VALUES = st.sampled_from(calls.ODD_VALUES)
EXPRESSIONS = st.recursive(
    st.sampled_from(["0", "2", ".5", "9" * 400, "'a'", "volume.size", "capabilities.odd"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [f"({{}} {sign} {{}})" for sign in "+-*/^<"]
            + ["-{}", "not {}", "abs({})", "min({})", "max({}, {})", "{} ? {} : 1", "{} or {}"]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


def phrases(words):
    word = st.sampled_from(words) | st.text(max_size=3)
    return st.text() | st.lists(word, max_size=12).map(" ".join)


@pytest.fixture(scope="module")
def scheduler():
    with contextlib.closing(running_cloud()) as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@examples(60)
@given(
    spec=phrases([*OPERATORS.split(), "1", "nan", "1e999", "True"]),
    key=phrases(["odd", ":", "disk"]),
)
def test_extra_specs(scheduler, spec, key):
    for value in calls.ODD_VALUES:
        assert extra_specs.matches(value, spec) in (True, False)
    for scope in ("", "capabilities:", "aggregate_instance_extra_specs:"):
        specs = {scope + (key.replace(" ", "") or "disk"): spec}
        explanation = scheduler.explain(request={"items": [item("volume", "v", extra_specs=specs)]})
        assert explanation["message"].isprintable()


@examples(150)
@given(text=phrases(TOKENS.split()) | EXPRESSIONS, odd=VALUES)
def test_filter_and_goodness_functions(scheduler, text, odd):
    with contextlib.suppress(functions.FunctionError):
        functions.evaluate(text, {"capabilities": {"odd": odd}, "volume": {"size": 1}})
    pools = [
        calls.pool(key) | {key: text, "odd": odd}
        for key in ("filter_function", "goodness_function")
    ]
    scheduler.update_service_capabilities(**calls.report("volume", "other@lvm", *pools))
    explanation = scheduler.explain(request={"items": [item("volume", "v")]})
    assert explanation["feasible"] and explanation["items"][0]["passed"] >= 3
    json.dumps(explanation, allow_nan=False)


@pytest.mark.parametrize(
    "text", ["(" * 2000, "-" * 4000 + "1", "2^" * 2000 + "2", "not " * 1000 + "1"]
)
def test_a_deep_function_is_refused_not_run(text):
    with pytest.raises(functions.FunctionError, match="nested over"):
        functions.evaluate(text, {})


OPTIONS = {
    **calls.CONFIG["filter_scheduler"],
    "capacity_weight_multiplier": -1,
    "weight_multipliers": {"mine": 2},
    "host_subset_size": 2,
    "max_instances_per_host": 5,
    "aggregate_image_filter_strict_isolation": False,
    "aggregate_image_isolation_keys": ["os"],
    "search_time_limit": 1,
}
SCENARIO = {
    "name": "A scenario",
    "config": {
        "DEFAULT": {
            "service_down_time": 60,
            "report_interval": 10,
            "max_over_subscription_ratio": 2,
        },
        "scheduler": {"claim_ttl": 900},
        "filter_scheduler": OPTIONS,
    },
    "steps": [
        {
            "update_service_capabilities": calls.report(
                "volume",
                "a@lvm",
                {
                    "pool_name": "p",
                    "total_capacity_gb": 9,
                    "free_capacity_gb": 9,
                    "thin_provisioning_support": True,
                },
            )
        },
        {"wait": {"seconds": 1}},
        {"explain": {"request": {"items": [item("volume", "v")]}}, "expect": {}},
    ],
}


def read_scenario(path):
    json.dumps(play(files.read_document(path)), allow_nan=False)


def read_request(path):
    with contextlib.suppress(InvalidRequest):
        parse_request(files.read_document(path))


def read_options(path):
    """A bad file leaves the last good values in force."""
    conf = cfg.ConfigOpts()
    options.register_rule_opts(conf)
    conf([], default_config_files=[], default_config_dirs=[], use_env=False)
    good = path.with_name("good.json")
    good.write_text('{"host_subset_size": 7}')
    conf.set_override("scheduler_json_config_location", str(good))
    source = ProfileSource(conf)
    conf.set_override("scheduler_json_config_location", str(path))
    before = source.profile
    source.refresh()
    assert before.host_subset_size == 7
    assert source.profile is before or source.profile.options != before.options
    json.dumps(dict(source.profile.options), allow_nan=False)


READERS = {
    "scenario": (read_scenario, SCENARIO),
    "options": (read_options, OPTIONS),
    "request": (read_request, calls.REQUEST),
    "topology": (
        topology_file.read_document,
        {"aggregates": CALLS["apply_topology"]["aggregates"]},
    ),
    "adoption": (adoption.read, CALLS["adopt_claims"]["claims"]),
}


def read_safely(read, path, text):
    path.write_bytes(text.encode(errors="surrogatepass"))
    try:
        read(path)
    except BadInput as error:
        assert str(error).isprintable() and len(str(error)) < 2000, text
    except Exception as error:
        add_note(error, f"{path.name} held {text[:6000]!r}")
        raise


@pytest.mark.parametrize("reader", READERS)
def test_each_field_of_a_file_spoiled(folder, reader):
    read, document = READERS[reader]
    (folder / "valid.json").write_text(json.dumps(document))
    read(folder / "valid.json")
    for seed in seeds(1):
        chance = random.Random(seed)
        for path in paths(document):
            read_safely(read, folder / "file.json", json.dumps(spoiled(chance, document, path)))


@pytest.mark.parametrize("reader", READERS)
@examples(20)
@given(start=st.floats(0, 1), length=st.integers(0, 5000), text=phrases([*"-:[]{}#&*!|>'\"\n\t"]))
def test_a_file_with_arbitrary_text_in_it(folder, reader, start, length, text):
    read, document = READERS[reader]
    whole = yaml.safe_dump(document)
    cut = int(start * len(whole))
    read_safely(read, folder / "file.yaml", whole[:cut] + text + whole[cut + length :])


@pytest.mark.parametrize(
    ("read", "header"),
    [(topology_sheet.read, "host,rack,row"), (adoption.read, "consumer,host,DISK_GB,groups")],
    ids=["topology", "adoption"],
)
@examples(60)
@given(
    rows=st.lists(st.lists(VALUES.map(str) | st.text(max_size=4), max_size=5), max_size=4),
    headed=st.booleans(),
)
def test_a_table_with_arbitrary_cells(folder, read, header, rows, headed):
    read_safely(read, folder / "file.csv", "\n".join([header] * headed + [*map(",".join, rows)]))
