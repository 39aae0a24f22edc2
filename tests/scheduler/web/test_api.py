"""The JSON API, against its own description."""

import jsonschema
import pytest

from scheduler.web.views import ROUTES
from tests.support.parts import Cloud, cell, host, pinned, pool
from tests.support.web import AWKWARD, TENANT, examples, serving


@pytest.fixture(scope="module")
def described(site):
    """Checks an answer. Unlike a caller, it also refuses a field that the description lacks."""
    description = site.get("api/v1/openapi.json").json
    components = description["components"]
    for schema in components["schemas"].values():
        schema["additionalProperties"] = False

    def described(path, answer):
        response = description["paths"][f"/api/v1/{path}"]["get"]["responses"][str(answer.status)]
        if "$ref" in response:
            response = components["responses"][response["$ref"].rpartition("/")[2]]
        schema = response["content"][answer.headers.get_content_type()]["schema"]
        jsonschema.Draft202012Validator({**schema, "components": components}).validate(answer.json)
        return answer.json

    return described


def test_every_route_answers_as_it_is_described(cloud, site, described):
    asked = examples(cloud)
    assert {path for path, _ in asked} == {route.name for route in ROUTES}
    for path, query in asked:
        answer = site.api(path, **query)
        assert answer.status == 200, (path, answer.text)
        described(path, answer)


def test_numa_cells_and_devices_are_described_and_shown(described):
    cloud = Cloud(host("hv", cell(0), cell(1), pci_pools=[pool(2, 0, vendor_id="8086")]))
    cloud.select(pinned(4, "pinned"))
    with serving(cloud) as site:
        for path, query in [("host", {"name": "hv"}), ("claim", {"consumer": "pinned"})]:
            described(path, site.api(path, **query))
        assert "NUMA cells" in site.page("claim", consumer="pinned").words
        shown = site.page("host", name="hv").words
    assert "4 of 8 dedicated_cpus" in shown
    assert "vendor_id: 8086 2 of 2" in shown


@pytest.mark.parametrize(
    ("path", "query", "status", "message"),
    [
        ("host", {}, 400, "name is required"),
        ("hosts", {"stat": "up"}, 400, "did you mean 'state'?"),
        ("hosts", {"state": "broken"}, 400, "state: expected one of up, down"),
        ("hosts", {"page": "0"}, 400, "page: expected a whole number from 1"),
        ("hosts", {"page": "2"}, 404, "the last page is 1"),
        ("hosts", {"aggregate": "rakc1"}, 404, "did you mean 'rack1'?"),
        ("hosts", {"zone": "eats"}, 404, "did you mean 'east'?"),
        ("host", {"name": "x" * 256}, 400, "at most 255 characters"),
        ("host", {"name": "hv-99"}, 404, "hv-99"),
        ("claims", {"host": "rack1"}, 404, "is an aggregate, not a host"),
        ("claim", {"consumer": "maill"}, 404, "did you mean 'mail'?"),
        ("map", {"group": "wbe"}, 404, "did you mean 'web'?"),
        ("map", {"level": "rak"}, 404, "did you mean 'rack'?"),
        ("history", {"since": "last night"}, 400, "since: expected a time ago"),
        ("history", {"marker": "x"}, 400, "marker"),
        ("event", {"id": "99999"}, 404, "99999"),
        ("fit", {"count": "1"}, 400, "give a size"),
        (
            "fit",
            {"vcpus": "1", "count": "101"},
            400,
            "count: expected a whole number from 1 to 100",
        ),
        ("fit", {"memory": "lots"}, 400, "memory: expected a whole number of MB"),
        ("fit", {"vcpus": "1", "specs": "ssd"}, 400, "specs: expected KEY=VALUE"),
        ("fit", {"vcpus": "1", "zone": "eats"}, 404, "did you mean 'east'?"),
        ("fit", {"vcpus": "1", "by": "rak"}, 404, "did you mean 'rack'?"),
        ("fit", {"vcpus": "1", "profile": "nova"}, 404, "nova"),
        ("drain", {"name": "rack99"}, 404, "rack99"),
    ],
)
def test_bad_input_is_named_in_the_api_and_on_the_page(
    site, described, path, query, status, message
):
    error = described(path, site.api(path, **query))["error"]
    assert error["code"] == status
    assert message in error["message"]
    page = site.page(path, **query)
    assert page.status == status
    assert message.replace("'", "&#39;") in page.text


@pytest.mark.parametrize("query", ["name=%ff", "name=a&name=b", "name=%00", "=&&="])
def test_a_malformed_query_is_the_visitors_fault(site, query):
    for path in ("host", "api/v1/host"):
        assert site.get(f"{path}?{query}").status in (400, 404)


def test_hosts_are_in_natural_order_and_nodes_go_by_name(site):
    nodes = site.api("hosts", kind="baremetal").json["hosts"]
    assert [node["label"] for node in nodes] == [f"node-{n}" for n in range(1, 13)]
    assert [h["label"] for h in site.api("hosts", state="maintenance").json["hosts"]] == ["node-2"]
    fullest = site.api("hosts", kind="volume", sort="fullness").json["hosts"][0]
    assert (fullest["name"], fullest["fullness"]) == ("lvm@thin#p", 0.97)


def test_the_map_has_every_host_once_and_marks_a_groups_members(cloud, site):
    rows = site.api("map", group="web").json["rows"]
    assert [row["name"] for row in rows] == ["row1", None]
    assert [rack["summary"]["name"] for rack in rows[0]["racks"]] == ["rack1", "rack2"]
    hosts = [host for row in rows for rack in row["racks"] for host in rack["hosts"]]
    assert sorted(host["name"] for host in hosts) == [host["name"] for host in cloud.get_hosts()]
    marked = {member: host["name"] for host in hosts for member in host["members"]}
    assert marked == {claim["consumer"]: claim["host"] for claim in cloud.get_claims(group="web")}


def test_a_large_map_is_cut_into_pages(site, monkeypatch):
    def names(view):
        return [h["name"] for row in view["rows"] for rack in row["racks"] for h in rack["hosts"]]

    whole = names(site.api("map").json)
    monkeypatch.setattr("scheduler.web.views.rack_map.HOSTS_PER_PAGE", 15)
    first, second = (site.api("map", page=page).json for page in (1, 2))
    assert (first["pages"], names(first) + names(second)) == (2, whole)


def test_claims_and_history_go_on_from_a_marker(cloud, site, monkeypatch):
    monkeypatch.setattr("scheduler.web.views.paging.ROWS", 6)
    first = site.api("claims").json
    second = site.api("claims", marker=first["next"]).json
    listed = [claim["consumer"] for claim in first["claims"] + second["claims"]]
    assert (listed, second["next"]) == ([claim["consumer"] for claim in cloud.get_claims()], None)

    monkeypatch.setattr("scheduler.web.views.history._EVENTS", 2)
    first = site.api("history", project=TENANT).json
    second = site.api("history", project=TENANT, marker=first["next"]).json
    assert first["events"] + second["events"] == cloud.get_history(project_id=TENANT)["events"][:4]


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        (" HV-3 ", [("host", "hv-3")]),
        ("00000000-0000-0000-0000-00000000000c", [("host", "node-12")]),
        ("node-1", [("host", f"node-{n}") for n in (1, 10, 11, 12)]),
        ("mail", [("consumer", "mail")]),
        ("big-db", [("consumer", "big-db")]),
        (TENANT, [("project", TENANT)]),
        ("launch", [("reservation", "launch")]),
        ("west", [("zone", "west")]),
        ("web", [("group", "web")]),
        ("row", [("aggregate", "row1")]),
    ],
)
def test_search_finds_any_name_or_id(site, typed, found):
    matches = site.api("search", q=typed).json["matches"]
    assert [(match["type"], match["label"]) for match in matches] == found


def test_search_offers_the_nearest_name(site):
    result = site.api("search", q="widnows").json
    assert (result["matches"], result["nearest"][0]["name"]) == ([], "windows")


def test_fit_and_drain_give_the_schedulers_own_answers(cloud, site):
    answer = site.api("fit", vcpus=32, memory="1 GB", zone="west", count=2).json
    item = cloud.server("one", resources={"VCPU": 32, "MEMORY_MB": 1024}, availability_zone="west")
    assert answer["capacity"] == cloud.get_capacity(request={"items": [item]})
    assert answer["explanation"]["feasible"]
    assert site.api("fit", kind="baremetal", node_class="gold").json["capacity"]["count"] == 8
    assert site.api("drain", name="hv-2").json["plan"] == cloud.plan_moves(goal={"drain": ["hv-2"]})


def test_a_large_drain_is_refused_before_the_scheduler_is_asked(site, monkeypatch):
    monkeypatch.setattr("scheduler.web.views.plans.DRAIN_CLAIMS", 1)
    answer = site.api("drain", name="metal")
    assert answer.status == 400
    assert "metal has 2 claims, and a preview is for at most 1" in answer.text


@pytest.mark.parametrize("name", AWKWARD, ids=range(len(AWKWARD)))
def test_an_awkward_name_finds_its_own(site, name):
    assert site.api("host", name=name).json["host"]["name"] == name
    found = {match["type"] for match in site.api("search", q=name).json["matches"]}
    assert found == {"host", "aggregate", "group", "consumer", "project", "reservation"}
