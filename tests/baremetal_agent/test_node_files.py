import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from baremetal_agent import options
from baremetal_agent.service import make_feed
from baremetal_agent.sources.file import read_nodes
from scheduler.model.errors import BadInput
from tests.support.agents import configured
from tests.support.manual import blocks

# What `openstack baremetal node list --long` printed for three made-up nodes, by client version.
EXPORTS = Path(__file__).with_name("exports")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    directory = tmp_path_factory.mktemp("nodes")

    def read(text, name="nodes.yaml"):
        (directory / name).write_text(text)
        return read_nodes(str(directory / name))

    return read


def test_the_manuals_table_is_read(read):
    [table] = blocks("agents", "csv")
    [first, second], faults = read(table, "nodes.csv")
    assert first["traits"] == ["CUSTOM_RAID", "CUSTOM_GPU"]
    assert (first["maintenance"], second["maintenance"]) == (False, True)
    assert not faults


@pytest.mark.parametrize("version", ["3.1", "6.3"])
@pytest.mark.parametrize("form", ["csv", "json", "yaml"])
def test_exports_read_as_they_come(version, form):
    [free, enrolled, busy], faults = read_nodes(str(EXPORTS / f"ironicclient-{version}.{form}"))
    assert free == {
        "uuid": "1be26c0b-03f2-4d2e-ae87-c02d7f33c121",
        "name": "n1",
        "resource_class": "gold",
        "traits": ["CUSTOM_RAID", "HW_CPU_X86_VMX"],
        "provision_state": "available",
        "power_state": "power off",
        "maintenance": False,
        "instance_uuid": None,
        "properties": {
            "cpus": 8,
            "memory_mb": "16384",
            "capabilities": "boot_mode:uefi,x:y",
            "root_device": {"size": "<= 60", "rotational": False},
            "vendor": "O'Neil é",
        },
    }
    assert (enrolled["provision_state"], "name" in enrolled) == ("enroll", False)
    assert (busy["name"], busy["maintenance"], busy["provision_state"]) == ("0123", True, "active")
    assert busy["instance_uuid"] == "5344a3e2-978a-444e-990a-cbf47c62ef88"
    assert [fault.split(": ")[1] for fault in faults] == ["a node needs a resource_class"]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.csv", "name,resource_class\na,gold", {}),
        ("a.csv", "name,resource_class,instance_uuid\na,gold,", {"instance_uuid": None}),
        ("a.csv", "name,resource_class,instance_uuid\na,gold,None", {"instance_uuid": None}),
        ("a.yaml", "- {name: a, resource_class: gold}", {}),
        ("a.yaml", "- {name: a, resource_class: gold, instance_uuid: }", {"instance_uuid": None}),
    ],
)
def test_an_empty_instance_is_not_an_absent_one(read, name, text, said):
    assert read(text, name) == ([{"name": "a", "resource_class": "gold", **said}], [])


@pytest.mark.parametrize(
    "cell", ["A B", "A, B", "A;B", "['A', 'B']", "[u'A', u'B']", '[""A"",""B""]']
)
def test_lists_in_cells(read, cell):
    [node], _ = read(f'name,resource_class,traits\na,gold,"{cell}"', "a.csv")
    assert node["traits"] == ["A", "B"]


def test_hand_written_values(read):
    text = "Nodes:\n- {Name: 7, Resource Class: gold, maintenance: no, provisionState: Active}"
    node = {
        "name": "7",
        "resource_class": "gold",
        "maintenance": False,
        "provision_state": "active",
    }
    assert read(text) == ([node], [])


def test_a_node_may_name_its_zone_and_aggregates(read):
    [node], _ = read("- {name: a, resource_class: b, availability_zone: 1, aggregates: {rack: 7}}")
    assert (node["availability_zone"], node["aggregates"]) == ("1", {"rack": "7"})


def test_a_bad_value_is_sent_as_it_is_and_its_line_named(read):
    nodes, faults = read("name,resource_class,maintenance\na,gold,maybe\nb,gold,TRUE", "a.csv")
    assert [node["maintenance"] for node in nodes] == ["maybe", True]
    assert faults == ["line 2: maintenance must be true or false, not 'maybe'"]


@pytest.mark.parametrize("top", ["", "nodes:\n"])
def test_nodes_may_be_keyed_by_name(read, top):
    text = f"{top} a: {{resource_class: gold, driver: ipmi}}\n b: {{name: c, resource_class: gold}}"
    nodes = [{"name": name, "resource_class": "gold"} for name in "ac"]
    assert read(text) == (nodes, [])


def test_a_header_alone_is_not_an_empty_fleet(read):
    with pytest.raises(BadInput, match="no rows under the header"):
        read("name,resource_class\n,\n", "nodes.csv")


def test_a_repeated_node_is_pointed_out(read):
    _, faults = read("name,resource_class\na,gold\na,silver", "a.csv")
    assert faults == ["line 3: 'a' repeats line 2, and replaces it"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("nodes:", "expected a list of nodes"),
        ("nodes:\n- name: a\nmaintenance: true", "maintenance is outside the list of nodes"),
        ("- a", "node 1: expected a mapping"),
        ("- {UUID: a, Name: b}", "use --long"),
        ("- {name: a, Name: b}", "node 1: name is given twice"),
        ("- {name: a, resource_class: b, maintenence: true}", "did you mean maintenance"),
    ],
)
def test_a_broken_file_gives_no_nodes(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


def test_the_file_is_found_beside_the_configuration_and_reread(tmp_path):
    conf = configured(tmp_path, options.register_opts, "[baremetal]\nnodes_file = n.yaml")
    feed = make_feed(conf)
    for nodes in ([{"name": "a", "resource_class": "gold"}], []):
        (tmp_path / "n.yaml").write_text(json.dumps(nodes))
        assert feed.read() == {"nodes": nodes}


@pytest.mark.parametrize(
    ("text", "message"),
    [("", r"\[baremetal\] nodes_file must be set"), ("source = ldap", "must be one of file, ")],
)
def test_bad_options(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        make_feed(configured(tmp_path, options.register_opts, f"[baremetal]\n{text}"))


@settings(deadline=None, max_examples=150)
@given(cell=st.text() | st.text("[]{}()',:-.ab1e9j "))
def test_any_cell_gives_plain_json_or_bad_input(read, cell):
    row = ",".join(['"{}"'.format(cell.replace('"', '""'))] * 4)
    with contextlib.suppress(BadInput):
        nodes, _ = read(f"resource_class,traits,properties,maintenance\n{row}", "a.csv")
        assert json.loads(json.dumps(nodes, allow_nan=False)) == nodes
