"""Topology and adoption files, as people save them."""

import pytest

from scheduler.cli import adoption, output, topology_file, topology_sheet
from scheduler.model.errors import BadInput
from tests.support.manual import blocks

RACKS = [
    {"name": "a", "level": "row", "hosts": ["n1", "n2"]},
    {"name": "r1", "level": "rack", "hosts": ["n1"]},
    {"name": "r2", "level": "rack", "hosts": ["n2"]},
]


def read_topology(path, only=(), column_map=None, existing=()):
    return topology_sheet.as_aggregates(topology_sheet.read(path, only, column_map), existing)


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
    assert read_topology(saved(text, encoding=encoding)) == (RACKS, [])


def test_the_manuals_files_are_read(saved):
    claims, racks = blocks("files", "csv")
    resources = [claim["resources"] for claim in adoption.read(saved(claims))[0]]
    assert resources == [{"DISK_GB": 500}, {"CUSTOM_GOLD": 1}]
    entries, warnings = read_topology(saved(racks))
    assert ([entry["name"] for entry in entries], warnings) == (["rack1", "rack2", "row-a"], [])
    [document] = blocks("files", "yaml")
    [rack] = topology_file.read_document(saved(document, "racks.yaml"))
    assert rack["metadata"] == {"availability_zone": "east"}


def test_level_picks_columns(saved):
    path = saved("host,rack,serial\nn1,r1,X\nn2,r2,Y\n")
    assert read_topology(path, ["Rack"]) == (RACKS[1:], [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host,rack\nn1,r1\nn1,r2\n", "line 3: 'n1' is already in rack 'r1', on line 2"),
        (
            "node,device,rack\na,b,r1\n",
            "may be in 'node' or 'device'; say which, as in --map node=host",
        ),
        ("host,rack\n,r1\n", "line 2: the host is missing"),
        ("host,rack\nn1," + "r" * 256, "line 2: the rack must be a string of 1 to 255"),
        ("box,rack\nn1,r1\n", "no column 'host'; there are box, rack. Name it with --map"),
        ("host\nn1\n", "there must be one for a level"),
        ("host,rack\n", "no rows"),
    ],
)
def test_a_bad_topology_table_is_refused_by_line(saved, text, message):
    with pytest.raises(BadInput, match=message):
        read_topology(saved(text))


def test_merged_cells_stray_columns_and_look_alikes_are_pointed_out(saved):
    path = saved("host,rack,feed\nn1,r1,X\nn2,,Y\nn3,R1,Z\n")
    entries, warnings = read_topology(path)
    assert [*warnings, *topology_file.likely_mistakes(entries, [])] == [
        "1 row with no rack: n2",
        "'feed' is a new level",
        "'R1' and 'r1' are different aggregates",
    ]


def test_a_table_is_read_back_as_it_was_written(saved):
    entries = [
        {"name": "'=1", "level": "Power-Feed", "hosts": ["#1", '=HYPERLINK("x")', "a,b;c"]},
        {"name": "007", "level": "rack", "hosts": ["-n", "nœud"]},
    ]
    read, _ = read_topology(saved(output.as_csv(topology_sheet.as_table(entries))))
    topology_file.restore_level_spellings(read, ["Power-Feed", "rack"])
    assert read == entries


@pytest.mark.parametrize(
    "change", [{"name": "a\nb"}, {"hosts": ["n1 "]}, {"hosts": ["# 1"]}, {"level": "Host"}], ids=str
)
def test_what_csv_cannot_hold_is_not_exported_wrong(change):
    with pytest.raises(BadInput, match="use -f yaml"):
        topology_sheet.as_table([RACKS[0] | change])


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
    assert adoption.read(path)[0] == [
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
        (
            "consumer,host,disk_gb\nv1,p,1.500\n",
            "line 2: column 'disk_gb': '1.500' may have a decimal.*--thousands",
        ),
        ("consumer,host,disk_gb\nv1,p,1 MB\n", "line 2: column 'disk_gb': expected a whole"),
        ("consumer,host,disk_gb\nv1,p,1\nv1,q,1\n", "line 3: the consumer 'v1' is given twice"),
        ("consumer,host,disk_gb\nv1,,1\n", "line 2: host is required"),
        ("consumer,host,disk_gb\nv1,p,\n", "line 2: no resources"),
        ("consumer,host,disk_gb,group\nv1,p,1,db\n", "column 'group'.*did you mean 'groups'"),
    ],
)
def test_a_bad_adoption_table_is_refused_by_line(saved, text, message):
    with pytest.raises(BadInput, match=message):
        adoption.read(saved(text))


def aggregates(entries):
    return {entry["name"]: (entry["level"], entry["hosts"]) for entry in entries}


TWO_SITES = (
    "Name,Status,Site,Location,Rack,Role\n"
    "n1,Active,Oslo,Hall A,R7,Server\nn2,Active,Rome,Hall B,R7,Server\n"
    "n3,Active,Rome,Hall B,R8,Server\n,Active,Oslo,Hall A,R7,Blank\n"
)


def test_racks_of_one_name_in_two_sites_stay_apart(saved):
    entries, warnings = read_topology(saved(TWO_SITES), ["rack"])
    assert aggregates(entries) == {
        "Oslo/R7": ("rack", ["n1"]),
        "R8": ("rack", ["n3"]),
        "Rome/R7": ("rack", ["n2"]),
    }
    assert warnings == [
        "passed over 1 row with no host: line 5",
        "the rack 'R7' is in Oslo, Rome, and became Oslo/R7, Rome/R7",
    ]


def test_a_rack_keeps_its_name_when_a_namesake_comes_or_goes(saved):
    existing = [{"name": "R7", "level": "rack", "hosts": ["n1"]}]
    entries, _ = read_topology(saved(TWO_SITES), ["rack"], existing=existing)
    assert [entry["name"] for entry in entries] == ["R7", "R8", "Rome/R7"]
    entries, _ = read_topology(saved("Name,Site,Rack\nn2,Rome,R7\n"), existing=entries)
    assert aggregates(entries) == {"Rome/R7": ("rack", ["n2"])}


def test_a_new_host_joins_the_right_one_of_two_namesakes(saved):
    existing, _ = read_topology(saved(TWO_SITES), ["rack"])
    entries, _ = read_topology(saved("Name,Site,Rack\nn9,Rome,R7\n"), existing=existing)
    assert aggregates(entries) == {"Rome/R7": ("rack", ["n9"])}


def test_a_rack_that_already_spans_two_rows_stays_whole_with_a_warning(saved):
    existing = [{"name": "r1", "level": "rack", "hosts": ["n1", "n2"]}]
    path = saved("host,rack,row\nn1,r1,a\nn2,r1,b\n")
    entries, warnings = read_topology(path, ["rack"], existing=existing)
    assert entries == existing
    assert warnings == ["the rack 'r1' is in a, b, and stays one aggregate"]


def test_a_merged_cell_does_not_split_a_rack(saved):
    entries, _ = read_topology(saved("Name,Site,Rack\nn1,Oslo,R7\nn2,,R7\n"))
    assert aggregates(entries) == {"R7": ("rack", ["n1", "n2"])}


@pytest.mark.parametrize("host", ["Hostname", "host"])
def test_an_asset_sheet_gives_only_its_racks_and_rows(saved, host):
    path = saved(
        f"{host},Rack,Row,Model,Serial,Purchased\n"
        "n1,3,3,X1,a,2024-01-01\nn2,4,3,X1,b,2024-01-01\nn3,N/A,-,X1,c,2024-01-01\nTotal,2,1,,,\n"
    )
    entries, warnings = read_topology(path)
    assert aggregates(entries) == {
        "rack-3": ("rack", ["n1"]),
        "rack-4": ("rack", ["n2"]),
        "row-3": ("row", ["n1", "n2"]),
    }
    assert "passed over the columns Model, Serial, Purchased" in warnings[0]


def test_map_names_the_host_and_a_level(saved):
    path = saved("Box,Cabinet,Colour\nn1,c1,red\n")
    entries, _ = read_topology(path, column_map={"box": "host", "Cabinet": "rack", "Colour": ""})
    assert aggregates(entries) == {"c1": ("rack", ["n1"])}


SERVERS = 'ID,Name,Host,vCPUs,RAM,Disk\ns1,web,h1,8,"16,384",80\n,,Total,8,"16,384",80\n'


def test_a_sheet_of_servers_is_read_in_openstacks_units_and_says_so(saved):
    claims, warnings = adoption.read(saved(SERVERS))
    resources = {"VCPU": 8, "MEMORY_MB": 16384, "DISK_GB": 80}
    assert claims == [{"consumer": "s1", "host": "h1", "resources": resources}]
    assert "--map RAM=MEMORY_MB or --map RAM=MEMORY_GB" in warnings[0]
    assert "passed over the columns Name" in warnings[-1]


@pytest.mark.parametrize(
    ("header", "cell", "options", "resources"),
    [
        ("RAM (GB)", "8", {}, {"MEMORY_MB": 8192}),
        ("Memory GiB", "0,5", {}, {"MEMORY_MB": 512}),
        ("RAM", "8 GB", {}, {"MEMORY_MB": 8192}),
        ("RAM", "8", {"column_map": {"ram": "MEMORY_GB"}}, {"MEMORY_MB": 8192}),
        ("MEMORY_MB", "16\u00a0384", {}, {"MEMORY_MB": 16384}),
        ("MEMORY_MB", "16,384", {}, {"MEMORY_MB": 16384}),
        ("DISK_GB", "1.500", {"thousands": "."}, {"DISK_GB": 1500}),
        ("MEMORY_MB", "1.048.576,00", {}, {"MEMORY_MB": 1048576}),
        ("size_tb", "1.5", {}, {"DISK_GB": 1536}),
        ("GPUs", "2", {"column_map": {"GPUs": "VGPU"}}, {"VGPU": 2}),
    ],
)
def test_amounts_are_read_in_their_units(saved, header, cell, options, resources):
    [claim], warnings = adoption.read(saved(f"consumer;host;{header}\ns1;h1;{cell}\n"), **options)
    assert (claim["resources"], warnings) == (resources, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID,Host,RAM\ns1,h1,8\n", "'8' is not likely to be in MB; .* --map RAM=MEMORY_GB"),
        ("ID,Host,Disk\ns1,h1,40960\n", "not likely to be in GB; .* --map Disk=DISK_MB"),
        ("ID;Host;Disk\ns1;h1;4,096\n", "--thousands"),
        ("Name,Host,RAM\ns1,h1,512\n", "--map COLUMN=consumer"),
        ("ID,Host,RAM,MEMORY_MB\ns1,h1,512,512\n", "both give MEMORY_MB.*--map MEMORY_MB="),
        ("ID,Host,VCPU,Cost Centre\ns1,h1,1,x\n", "pass over with --map 'Cost Centre='"),
    ],
)
def test_an_unclear_column_is_refused_with_the_flag_that_settles_it(saved, text, message):
    with pytest.raises(BadInput, match=message):
        adoption.read(saved(text))


def test_specs_and_image_properties_keep_their_spelling(saved):
    path = saved("consumer,host,DISK_GB,Spec:QoS_support,image:os-Type\nv1,p,5,<is> True,none\n")
    [claim], _ = adoption.read(path)
    assert claim["extra_specs"] == {"QoS_support": "<is> True"}
    assert claim["image"] == {"os-Type": "none"}
