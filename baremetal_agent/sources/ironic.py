"""Nodes from Ironic's API."""

import logging
from typing import Any

from oslo_config import cfg

from baremetal_agent.sources import NodeSource
from scheduler.common.conf_check import safe_message
from scheduler.common.faults import NeedsOperator
from scheduler.model import limits
from scheduler.model.errors import BadInput, BilletError
from scheduler.model.text import quoted
from scheduler.rest import auth

LOG = logging.getLogger(__name__)

GROUP = "ironic"
OPTS = [
    cfg.StrOpt("shard", help="Report only the nodes of this shard. Needs Ironic's API 1.82."),
    cfg.StrOpt("conductor_group", help="Report only the nodes of this conductor group."),
    cfg.DictOpt(
        "aggregate_fields",
        default={},
        help="Aggregate levels, each with the field that names a node's aggregate of that level, "
        "such as rack:properties.rack,row:extra.row.",
    ),
]

FIELDS = (
    *("uuid", "name", "resource_class", "traits", "provision_state", "power_state"),
    *("maintenance", "instance_uuid", "properties"),
)
# These are reported only where they are set, which is on few nodes.
REASONS = ("fault", "maintenance_reason", "last_error")
# A node's fault needs Ironic's API 1.42. These fields need a later minor version.
_MINOR_VERSIONS = {"conductor_group": 46, "owner": 50, "description": 51, "lessee": 65, "shard": 82}
_ATTEMPTS = 3
_EMPTY = (
    "Ironic lists no nodes. If it has some, check [ironic] shard and conductor_group. A project's "
    "user sees only that project's nodes: use a system-scoped reader, or set Ironic's [DEFAULT] "
    "rbac_service_role_elevated_access"
)


class IronicSource(NodeSource):
    @classmethod
    def register_opts(cls, conf: cfg.ConfigOpts) -> None:
        auth.register(conf, GROUP)
        conf.register_opts(OPTS, GROUP)

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        super().__init__(conf)
        adapter = auth.adapter(conf, GROUP, "baremetal")
        import openstack.connection

        self._connection = openstack.connection.Connection(
            session=adapter.session,
            region_name=adapter.region_name,
            baremetal_interface=adapter.interface,
            baremetal_endpoint_override=adapter.endpoint_override,
        )
        self._was_empty = False
        own = conf[GROUP]
        self._paths = {level: path.split(".") for level, path in own.aggregate_fields.items()}
        for level, path in self._paths.items():
            if not all(path):
                raise BadInput(
                    f"[{GROUP}] aggregate_fields: {quoted(level)} needs a field, "
                    "such as properties.rack"
                )
        fields = dict.fromkeys([*FIELDS, *REASONS, *(path[0] for path in self._paths.values())])
        filters = {key: own[key] for key in ("shard", "conductor_group") if own[key]}
        self._query = {"fields": ",".join(fields), **filters}
        self._version = f"1.{max(_MINOR_VERSIONS.get(name, 42) for name in [*fields, *filters])}"

    def get_nodes(self) -> list[dict[str, Any]]:
        for _ in range(_ATTEMPTS):
            nodes = self._list()
            if nodes is not None:
                self._warn_if_empty(nodes)
                return [self._reported(node) for node in nodes]
        raise BilletError("Cannot list Ironic's nodes: they keep being deleted between pages")

    def _warn_if_empty(self, nodes: list[dict[str, Any]]) -> None:
        if not nodes and not self._was_empty:
            LOG.warning(_EMPTY)
        self._was_empty = not nodes

    def _list(self) -> list[dict[str, Any]] | None:
        """Every page, or None if the node that ended one was deleted before the next."""
        nodes: dict[str, dict[str, Any]] = {}
        # Ironic's own link to the next page drops the filters, so repeat the query instead.
        query = dict(self._query)
        while True:
            response = self._get(query)
            if response.status_code == 404 and nodes:
                return None
            if not response.ok:
                raise BilletError(f"Ironic answered {response.status_code}: {_fault(response)}")
            try:
                body = response.json()
                page = {node["uuid"]: node for node in body["nodes"]}
            except (ValueError, LookupError, TypeError):
                raise BilletError("Ironic's answer is not a list of nodes") from None
            repeats = page.keys() <= nodes.keys()
            nodes |= page
            if not body.get("next"):
                return list(nodes.values())
            if repeats or len(nodes) > limits.HOSTS:
                raise BilletError("Ironic's pages of nodes do not end")
            query["marker"] = next(reversed(page))

    def _get(self, query: dict[str, str]) -> Any:
        from keystoneauth1.exceptions import ClientException
        from openstack.exceptions import SDKException

        try:
            # The JSON is used as it is, because the SDK's Node objects are slow to build.
            return self._connection.baremetal.get(
                "/nodes", params=query, microversion=self._version, connect_retries=0
            )
        except (ClientException, SDKException, OSError) as error:
            problem = f"Cannot reach Ironic: {safe_message(error)}"
            raise NeedsOperator(problem, getattr(error, "cure", "")) from None

    def _reported(self, node: dict[str, Any]) -> dict[str, Any]:
        reported = {field: node.get(field) for field in FIELDS}
        reported |= {field: node[field] for field in REASONS if node.get(field)}
        values = {level: aggregate_name(node, path) for level, path in self._paths.items()}
        if aggregates := {level: name for level, name in values.items() if name}:
            reported["aggregates"] = aggregates
        return reported


def aggregate_name(node: dict[str, Any], path: list[str]) -> str | None:
    """The text or whole number at a path into a node, if there is one."""
    value: Any = node
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return str(value).strip() if type(value) in (str, int) else None


def _fault(response: Any) -> str:
    from openstack import exceptions

    try:
        exceptions.raise_from_response(response)
    except exceptions.HttpException as error:
        return safe_message(BilletError(str(error.details)[:500]))
    return ""
