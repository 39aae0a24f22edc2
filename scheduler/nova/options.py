"""The ``[nova]`` section. Importing this imports no OpenStack client."""

from oslo_config import cfg, types

from scheduler.model import limits
from scheduler.rest import auth

GROUP = "nova"
MOST_ALTERNATES = 10  # A batch of any size may ask for this many for each server.
MOST_ATTEMPTS = limits.ALTERNATES + 1
# With config_files, Nova's requests name these profiles. Nova runs no filter on a forced host.
PROFILE = "nova"
FORCED_PROFILE = "nova:forced"
_UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"

CONFIG_FILES = cfg.ListOpt(
    "config_files",
    default=[],
    help="nova-scheduler's configuration files, and folders of them, in the order that it reads "
    "them. They choose the filters and weighers for Nova's requests, and give the defaults of the "
    "other options here, credentials included.",
)
OPTS = [
    cfg.BoolOpt(
        "enabled",
        default=False,
        help="Serve Nova's scheduler RPC, in place of nova-scheduler.",
    ),
    cfg.BoolOpt(
        "shadow",
        default=False,
        help="Leave every call to nova-scheduler, whatever enabled says, and only record what "
        "Billet would have done, for billet shadow report. It writes nothing to Nova or Placement.",
    ),
    CONFIG_FILES,
    cfg.ListOpt(
        "waived",
        default=[],
        help="Filters and weighers that config_files turns on and Billet lacks, to do without.",
    ),
    cfg.StrOpt(
        "transport_url",
        secret=True,
        help="The broker of nova-api and its conductors, if it is not [DEFAULT] transport_url.",
    ),
    cfg.StrOpt(
        "control_exchange",
        default="nova",
        help="Nova's [DEFAULT] control_exchange.",
    ),
    cfg.StrOpt("placement_endpoint_override", help="Placement's URL, in place of the catalog's."),
    cfg.StrOpt("image_endpoint_override", help="Glance's URL, in place of the catalog's."),
    cfg.StrOpt("network_endpoint_override", help="Neutron's URL, in place of the catalog's."),
    cfg.StrOpt(
        "block_storage_endpoint_override",
        help="Cinder's URL, with its /v3, in place of the catalog's.",
    ),
    cfg.FloatOpt(
        "poll_interval",
        default=10,
        min=0.1,
        max=3600,
        help="Seconds between asking Nova and Placement what has changed.",
    ),
    cfg.FloatOpt(
        "resync_interval",
        default=600,
        min=1,
        help="Seconds in which every host's allocations, and the server groups, are read again "
        "even if nothing says that they changed.",
    ),
    cfg.FloatOpt(
        "retry_timeout",
        default=60,
        min=0,
        help="Seconds for which a request is retried while the ledger or an API is unavailable.",
    ),
    cfg.Opt(
        "cells",
        type=types.Dict(types.String(regex=f"^{_UUID}$")),
        default={},
        help="With several cells, PATTERN:CELL_UUID pairs. The first shell-style pattern that "
        "matches a nova-compute's host gives its cell. A host that none matches is not used.",
    ),
    cfg.StrOpt(
        "api_database",
        secret=True,
        help="Nova's [api_database] connection. Billet finds the cells there, and reads their "
        "hosts' NUMA cells and PCI devices from their databases. It only ever reads.",
    ),
    cfg.StrOpt(
        "cell_database_template",
        secret=True,
        help="Nova's [database] connection, whose parts fill in a cell's URL if that has "
        "placeholders such as {hostname}.",
    ),
    cfg.MultiOpt(
        "cell_database",
        item_type=types.String(regex=rf"^{_UUID}\s+\S"),
        secret=True,
        help="A cell's UUID, a space and the URL of its database, in place of the URL in "
        "api_database. Give it once for each cell.",
    ),
    cfg.IntOpt(
        "service_down_time",
        default=60,
        min=1,
        help="As Nova's [DEFAULT] service_down_time. It is used only with api_database.",
    ),
    cfg.StrOpt(
        "servicegroup_driver",
        default="db",
        help="As Nova's [DEFAULT] servicegroup_driver. With any but db, Nova's API says which "
        "hosts are up.",
    ),
    cfg.ListOpt(
        "spread_levels",
        default=["rack"],
        help="The aggregate levels that a tenant may name in the spread_by hint.",
    ),
    cfg.IntOpt(
        "max_attempts",
        default=3,
        min=1,
        max=MOST_ATTEMPTS,
        help="As Nova's [scheduler] max_attempts: the chosen host and its alternates.",
    ),
    cfg.BoolOpt(
        "enable_isolated_aggregate_filtering",
        default=False,
        help="As Nova's [scheduler] option of this name. Without config_files, "
        "AggregateRequiredTraitsFilter applies the same rule.",
    ),
    cfg.BoolOpt(
        "disable_group_policy_check_upcall",
        default=False,
        help="As the [workarounds] option of this name on every nova-compute. Only with it can "
        "spread_by put the virtual machines of an affinity group on several hosts.",
    ),
    cfg.BoolOpt(
        "disable_fallback_pcpu_query",
        default=False,
        help="As Nova's [workarounds] disable_fallback_pcpu_query.",
    ),
    cfg.StrOpt(
        "default_availability_zone",
        default="nova",
        help="As Nova's [DEFAULT] default_availability_zone.",
    ),
]

# These options of Nova's [scheduler] section have the same name and meaning here.
PREFILTERS = (
    "image_metadata_prefilter",
    "limit_tenants_to_placement_aggregate",
    "placement_aggregate_required_for_tenants",
    "query_placement_for_image_type_support",
    "query_placement_for_routed_network_aggregates",
)
OPTS += [
    cfg.BoolOpt(name, default=False, help=f"As Nova's [scheduler] {name}.") for name in PREFILTERS
]


def register_opts(conf: cfg.ConfigOpts) -> None:
    auth.register(conf, GROUP)
    conf.register_opts(OPTS, GROUP)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, [*OPTS, *auth.OPTS])]
