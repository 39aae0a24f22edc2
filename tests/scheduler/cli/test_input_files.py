"""Topology and adoption files, as people save them."""

import pytest

from scheduler.cli import adoption, output, topology_file
from scheduler.model.errors import BadInput
from tests.support.manual import blocks

RACKS = [
    {"name": "a", "level": "row", "hosts": ["n1", "n2"]},
    {"name": "r1", "level": "rack", "hosts": ["n1"]},
    {"name": "r2", "level": "rack", "hosts": ["n2"]},
]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("host,rack,row\nn1,r1,a\nn2,r2,a\n", "utf-8"),
        ("Row;HOST;Rack\r\n\r\na; n1 ;r1\r\n;;\r\na;n2;r2", "utf-8-sig"),
        ("Hall 3\nhost\track\trow\tNotes\nn1\tr1\ta\tnew\nn2\tr2\ta\t\nn1\tr1\ta\t\n", "utf-16"),
    ],
)
def test_spreadsheets_read_like_clean_files(saved, text, encoding):
    assert topology_file.read_table(saved(text, encoding=encoding)) == (RACKS, [])


def test_the_manuals_files_are_read(saved):
    claims, racks = blocks("commands", "csv")
    resources = [claim["resources"] for claim in adoption.read(saved(claims))]
    assert resources == [{"DISK_GB": 500}, {"CUSTOM_GOLD": 1}]
    entries, warnings = topology_file.read_table(saved(racks))
    assert ([entry["name"] for entry in entries], warnings) == (["rack1", "rack2", "row-a"], [])
    [document] = blocks("commands", "yaml")
    [rack] = topology_file.read_document(saved(document, "racks.yaml"))
    assert rack["metadata"] == {"availability_zone": "east"}


def test_level_picks_columns(saved):
    path = saved("host,rack,serial\nn1,r1,X\nn2,r2,Y\n")
    assert topology_file.read_table(path, ["Rack"]) == (RACKS[1:], [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host,rack\nn1,r1\nn1,r2\n", "line 3: 'n1' is already in rack 'r1', on line 2"),
        ("host,rack,row\nn1,1,1\n", "line 2: '1' names both a rack and a row"),
        ("host,rack\n,r1\n", "line 2: the host is missing"),
        ("host,rack\nn1," + "r" * 256, "line 2: the rack must be a string of 1 to 255"),
        ("node,rack\nn1,r1\n", "no column 'host'; there are node, rack"),
        ("host\nn1\n", "there must be one for a level"),
        ("host,rack\n", "no rows"),
    ],
)
def test_a_bad_topology_table_is_refused_by_line(saved, text, message):
    with pytest.raises(BadInput, match=message):
        topology_file.read_table(saved(text))


def test_merged_cells_stray_columns_and_look_alikes_are_pointed_out(saved):
    path = saved("host,rack,serial\nn1,r1,X\nn2,,Y\nn3,R1,Z\n")
    entries, warnings = topology_file.read_table(path)
    assert [*warnings, *topology_file.likely_mistakes(entries, [])] == [
        "1 row with no rack: n2",
        "'serial' is a new level",
        "'R1' and 'r1' are different aggregates",
    ]


def test_a_table_is_read_back_as_it_was_written(saved):
    entries = [
        {"name": "'=1", "level": "Power-Feed", "hosts": ["#1", '=HYPERLINK("x")', "a,b;c"]},
        {"name": "007", "level": "rack", "hosts": ["-n", "nœud"]},
    ]
    read, _ = topology_file.read_table(saved(output.as_csv(topology_file.as_table(entries))))
    topology_file.restore_level_spellings(read, ["Power-Feed", "rack"])
    assert read == entries


@pytest.mark.parametrize(
    "change", [{"name": "a\nb"}, {"hosts": ["n1 "]}, {"hosts": ["# 1"]}, {"level": "Host"}], ids=str
)
def test_what_csv_cannot_hold_is_not_exported_wrong(change):
    with pytest.raises(BadInput, match="use -f yaml"):
        topology_file.as_table([RACKS[0] | change])


def test_names_that_yaml_takes_for_numbers_keep_their_spelling(saved):
    path = saved("- {name: 101, hosts: [007, 2.5, no]}", "racks.yaml")
    assert topology_file.read_document(path) == [{"name": "101", "hosts": ["007", "2.5", "no"]}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "aggregates: [{name: a, host: []}]",
            r"aggregates\[0\] has an unknown key 'host'; did you",
        ),
        ("aggregates: [{name: a, hosts: n1}]", r"aggregates\[0\].hosts must be a list"),
        ("[{name: a, hosts: []}, {name: a, hosts: []}]", "repeats 'a'"),
        ("rack1: [n1]", "unknown key 'rack1'"),
    ],
)
def test_a_bad_topology_document_is_refused_by_field(saved, text, message):
    with pytest.raises(BadInput, match=f"racks.yaml: .*{message}"):
        topology_file.read_document(saved(text, "racks.yaml"))


def test_an_adoption_table_has_a_column_for_each_class(saved):
    path = saved(
        "Consumer;Host;DISK_GB;VCPU;Resource Class;Groups;Notes\n"
        "v1;san@a#p1;100,0;;;db, web;old\nv2;san@a#p1;20 GB;0;;;\ns1;n1;;;gold;;\n"
    )
    assert adoption.read(path) == [
        {
            "consumer": "v1",
            "host": "san@a#p1",
            "resources": {"DISK_GB": 100},
            "groups": ["db", "web"],
        },
        {"consumer": "v2", "host": "san@a#p1", "resources": {"DISK_GB": 20}},
        {"consumer": "s1", "host": "n1", "resources": {"CUSTOM_GOLD": 1}},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("consumer,host,disk_gb\nv1,p,1.500\n", "line 2: column 'disk_gb': expected a whole"),
        ("consumer,host,disk_gb\nv1,p,1 TB\n", "line 2: column 'disk_gb': expected a whole"),
        ("consumer,host,disk_gb\nv1,p,1\nv1,q,1\n", "line 3: the consumer 'v1' is given twice"),
        ("consumer,host,disk_gb\nv1,,1\n", "line 2: host is required"),
        ("consumer,host,disk_gb\nv1,p,\n", "line 2: no resources"),
        ("consumer,host,disk_gb,group\nv1,p,1,db\n", "column 'group'.*did you mean 'groups'"),
    ],
)
def test_a_bad_adoption_table_is_refused_by_line(saved, text, message):
    with pytest.raises(BadInput, match=message):
        adoption.read(saved(text))
