"""The few GETs that Billet makes of Glance, Cinder and Neutron, answered from the test's fixtures.

Nova's fixtures replace those services' clients, so they have no HTTP of their own.
"""

import webob
import webob.dec
from nova.tests import fixtures
from oslo_serialization import jsonutils

URL = "http://neighbours.test:80"


def application(fixture_of):
    @webob.dec.wsgify
    def answer(request):
        body = _body(fixture_of, request.path.strip("/").split("/"), request.GET)
        if body is None:
            return webob.Response(status=404)
        return webob.Response(jsonutils.dump_as_bytes(body), content_type="application/json")

    return answer


def _body(fixture_of, path, query):
    if path[0] == "v2":
        return _glance(fixture_of(fixtures.GlanceFixture), path[2:], query)
    if path[0] == "v2.0":
        return _neutron(fixture_of(fixtures.NeutronFixture), path[1:], query)
    return _cinder(fixture_of(fixtures.CinderFixture), path, query)


def _glance(glance, path, query):
    # Glance lists an image's properties beside its own fields.
    stored = glance.images if glance else {}
    images = {key: {**(image.get("properties") or {}), "id": key} for key, image in stored.items()}
    if path:
        return images.get(path[0])
    wanted = {(key, value) for key, value in query.items() if key != "limit"}
    return {"images": [i for i in images.values() if all(i.get(k) == v for k, v in wanted)]}


def _cinder(cinder, path, query):
    if path == ["attachments"]:
        volumes = cinder.volume_ids_for_instance(query["instance_id"]) if cinder else ()
        return {"attachments": [{"volume_id": volume} for volume in volumes]}
    return {"volume": {"bootable": False, **cinder.fake_get(None, path[1])}}


def _neutron(neutron, path, query):
    if path[0] == "ports":
        return neutron.show_port(path[1]) if neutron and path[1] in neutron._ports else None
    wanted = {key: value for key, value in query.items() if key != "fields"}
    return neutron.list_subnets(**wanted) if neutron else {"subnets": []}
