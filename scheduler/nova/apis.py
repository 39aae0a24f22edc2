"""What Billet reads from the REST APIs of Nova and its neighbours, and how it reaches them."""

import datetime
import email.utils
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from oslo_config import cfg
from oslo_utils import timeutils

from scheduler.common import request_ids
from scheduler.common.conf_check import safe_message
from scheduler.common.faults import NeedsOperator
from scheduler.model.errors import BadInput, NoValidHost, Unavailable
from scheduler.model.journal import Document
from scheduler.model.topology import is_true
from scheduler.nova import options
from scheduler.nova.records import (
    BootableVolume,
    HostAggregate,
    Image,
    Server,
    ServerGroup,
    image_properties,
)
from scheduler.rest import auth, names
from scheduler.rest.placement_client import Placement

if TYPE_CHECKING:
    from keystoneauth1.adapter import Adapter
    from requests import Response

# From 2.88, listing hypervisors may call each one, and a single stopped host fails the listing.
COMPUTE_VERSION = "2.87"
VOLUME_VERSION = "3.27"  # This is the first version with attachments.

# Nova's own page of 1,000 hypervisors takes it about as long as the default [nova] timeout.
_PAGE = 200
# nova-api waits this many seconds for a cell that does not answer, and then does without it.
_CELL_TIMEOUT = 60
_TOKEN_CURE = f"Check that [{options.GROUP}] signs in with the Keystone that this service uses."

# Nova adds these properties to those that a server's snapshot inherits.
_SNAPSHOT_RECORD = re.compile(
    "base_image_ref|boot_roles|image_(location|state|type)|instance_(owner|uuid)|user_id|"
    "owner_(project|user)_name"
)
# Glance's times are in whole seconds, so two edits close together can share one.
_EDITS_APART = datetime.timedelta(seconds=3)


def is_about_credentials(error: Unavailable) -> bool:
    """Whether a sign-in, a token or a policy is at fault. Only such an error knows its cure."""
    return bool(getattr(error, "cure", ""))


class _Api:
    name: str
    # Every path begins with this, and some catalogs have it at the end of the endpoint as well.
    version_path = ""

    def __init__(self, adapter: "Adapter") -> None:
        self.adapter = adapter

    def _get(self, path: str, may_be_gone: bool = False, **query: Any) -> "Response":
        return self._request(path, may_be_gone, params=query)

    def _request(self, path: str, may_be_gone: bool = False, **options: Any) -> "Response":
        from keystoneauth1.exceptions import ClientException

        try:
            response: Response = self.adapter.get(
                self._url(path), headers=request_ids.header(), raise_exc=False, **options
            )
        except (ClientException, OSError) as error:
            raise self._unavailable(error) from None
        status = response.status_code
        if status == 200 or (may_be_gone and status == 404):
            return response
        cure = {401: _TOKEN_CURE, 403: auth.POLICY_CURE}.get(status, "")
        raise NeedsOperator(f"{self.name} answered {status} to GET {path}", cure)

    def _unavailable(self, error: Exception) -> NeedsOperator:
        problem = f"{self.name} is unavailable: {safe_message(error)}"
        return NeedsOperator(problem, getattr(error, "cure", ""))

    def _url(self, path: str) -> str:
        endpoint = self.adapter.get_endpoint() if self.version_path else None
        return endpoint.rstrip("/").removesuffix(self.version_path) + path if endpoint else path

    def _field(self, response: "Response", key: str | None) -> Any:
        """One field of the answer, or all of it if ``key`` is None. A 404 gives None."""
        if response.status_code == 404:
            return None
        try:
            return response.json()[key] if key else response.json()
        except (ValueError, LookupError, TypeError):
            raise Unavailable(f"{self.name}'s endpoint does not answer as {self.name}") from None


class Nova(_Api):
    name = "Nova"

    @property
    def is_admin(self) -> bool:
        """Whatever its policy says, Nova hides some of other projects' records from anyone else.

        Credentials that do not tell their roles are taken for an admin's.
        """
        access = getattr(self.adapter.session.auth, "auth_ref", None)
        return not (access and access.role_names) or "admin" in map(str.lower, access.role_names)

    def hypervisors(self) -> list[Document]:
        path, found = "/os-hypervisors/detail", list[Document]()
        while True:
            after = {"marker": found[-1]["id"]} if found else {}
            found += self._pages(path, "hypervisors", {"limit": _PAGE, **after})
            # Nova drops unmapped hosts from a page, so an empty one need not be the end. A page of
            # Nova's own, larger size reaches past them.
            after = {"marker": found[-1]["id"]} if found else {}
            if not (beyond := self._field(self._get(path, False, **after), "hypervisors")):
                return found
            found += beyond

    def compute_services(self) -> dict[str, Document]:
        """Each nova-compute by its host. One whose cell is away has only the status UNKNOWN."""
        query = {"binary": "nova-compute"}
        response = self._request("/os-services", params=query, **self._waiting_for_cells())
        return {service["host"]: service for service in self._field(response, "services")}

    def flavors(self) -> list[Document]:
        return list(self._pages("/flavors/detail", "flavors", {"is_public": "None"}))

    def aggregates(self) -> tuple[list[HostAggregate], datetime.datetime]:
        """The aggregates, and the time by Nova's clock."""
        response = self._get("/os-aggregates")
        found = [
            HostAggregate(
                entry["uuid"], entry["name"], frozenset(entry["hosts"]), entry["metadata"]
            )
            for entry in self._field(response, "aggregates")
        ]
        return found, _clock(response)

    def server(self, uuid: str) -> Server | None:
        if found := self._field(self._get(f"/servers/{uuid}", may_be_gone=True), "server"):
            return Server.read(found)
        if self.is_admin:
            return None
        # Only a listing shows such a user another project's server.
        return next((server for server in self.servers(uuid=uuid) if server.uuid == uuid), None)

    def servers(self, **filters: str) -> Iterator[Server]:
        query = {"all_tenants": 1, "limit": _PAGE, **filters}
        return map(Server.read, self._pages("/servers/detail", "servers", query))

    def changed_servers(self, since: datetime.datetime, wait_for_cells: bool = False) -> set[str]:
        """The servers that were changed or deleted since a time on Nova's clock."""
        query = {"all_tenants": 1, "changes-since": since.isoformat()}
        options = self._waiting_for_cells() if wait_for_cells else {}
        return {server["id"] for server in self._pages("/servers", "servers", query, **options)}

    def server_groups(self) -> Iterator[ServerGroup]:
        offset = 0
        while page := self._field(
            self._get("/os-server-groups", all_projects=1, offset=offset), "server_groups"
        ):
            yield from map(ServerGroup.read, page)
            offset += len(page)

    def has_server_group(self, uuid: str) -> bool:
        return self._get(f"/os-server-groups/{uuid}", may_be_gone=True).ok

    def _waiting_for_cells(self) -> dict[str, Any]:
        """The options of a request that outlasts nova-api's own wait for a cell."""
        return {"timeout": (self.adapter.session.timeout or 0) + _CELL_TIMEOUT}

    def _pages(self, path: str, key: str, query: Document, **options: Any) -> Iterator[Document]:
        # The "next" link is not used: Nova omits it when it drops an unmapped host from a page.
        while page := self._field(self._request(path, params=query, **options), key):
            yield from page
            query = query | {"marker": page[-1]["id"]}


class Glance(_Api):
    name = "Glance"
    version_path = "/v2"

    def image(self, image_id: str | None) -> Image | None:
        """An image, with its custom properties too. None if it has been deleted."""
        if not (image_id and names.is_uuid(image_id)):
            return None
        response = self._get(f"/v2/images/{image_id}", may_be_gone=True)
        if (fields := self._field(response, None)) is None:
            return None
        edited = fields.get("updated_at")
        is_final = edited and _clock(response) - timeutils.parse_isotime(edited) > _EDITS_APART
        return Image(image_properties(fields), edited if is_final else None)

    def snapshots(self, server: str, image_id: str) -> list[Document]:
        """The properties that each of a server's snapshots has inherited from this image."""
        query = {"instance_uuid": server, "base_image_ref": image_id, "limit": 1000}
        listed = self._field(self._get("/v2/images", may_be_gone=False, **query), "images")
        return [_inherited(image_properties(entry)) for entry in listed]


class Cinder(_Api):
    name = "Cinder"

    def bootable_volumes(self, server: str) -> list[BootableVolume]:
        """The bootable volumes that are attached to a server, or reserved for it."""
        response = self._get("/attachments", all_tenants=1, instance_id=server)
        attached = {entry["volume_id"] for entry in self._field(response, "attachments") or ()}
        volumes = [self._field(self._get(f"/volumes/{uuid}"), "volume") for uuid in attached]
        return [BootableVolume.read(fields) for fields in volumes if is_true(fields["bootable"])]


class Neutron(_Api):
    name = "Neutron"
    version_path = "/v2.0"

    def segments(self, network: str | None, port: str | None) -> frozenset[str]:
        """The segments on which an interface can have its address, if its network is routed."""
        query = {"network_id": network}
        if port:
            found = self._field(self._get(f"/v2.0/ports/{port}", may_be_gone=True), "port")
            if found is None:
                raise NoValidHost("no_match", f"port {port} has been deleted")
            query = {"network_id": found["network_id"]}
            if found["fixed_ips"]:  # All of a port's addresses are on one segment.
                query["id"] = found["fixed_ips"][0]["subnet_id"]
        elif not (network and names.is_uuid(network)):  # The network is "auto" or "none".
            return frozenset()
        listed = self._get("/v2.0/subnets", may_be_gone=False, fields="segment_id", **query)
        subnets = self._field(listed, "subnets")
        return frozenset(filter(None, (subnet.get("segment_id") for subnet in subnets)))


class Apis(NamedTuple):
    nova: Nova
    placement: Placement
    glance: Glance
    neutron: Neutron
    cinder: Cinder


def connect(conf: cfg.ConfigOpts) -> Apis:
    """Clients that share the credentials in ``[nova]``. They make no request yet."""
    settings = conf[options.GROUP]
    if not auth.is_configured(conf, options.GROUP):
        raise BadInput(f"[{options.GROUP}] needs credentials: set auth_type or cloud")
    compute = auth.adapter(conf, options.GROUP, "compute")
    compute.additional_headers = {"OpenStack-API-Version": f"compute {COMPUTE_VERSION}"}

    def sharing_session(service_type: str) -> "Adapter":
        return type(compute)(
            compute.session,
            service_type=service_type,
            interface=compute.interface,
            region_name=compute.region_name,
            endpoint_override=settings[f"{service_type.replace('-', '_')}_endpoint_override"],
        )

    volume = sharing_session("block-storage")
    volume.additional_headers = {"OpenStack-API-Version": f"volume {VOLUME_VERSION}"}
    return Apis(
        Nova(compute),
        Placement(sharing_session("placement")),
        Glance(sharing_session("image")),
        Neutron(sharing_session("network")),
        Cinder(volume),
    )


def _inherited(snapshot_properties: Document) -> Document:
    return {k: v for k, v in snapshot_properties.items() if not _SNAPSHOT_RECORD.fullmatch(k)}


def _clock(response: "Response") -> datetime.datetime:
    """The time of an answer, by its sender's clock."""
    date = response.headers.get("Date")
    return (
        email.utils.parsedate_to_datetime(date)
        if date
        else datetime.datetime.now(datetime.timezone.utc)
    )
