"""The ``[billet]`` section of cinder.conf."""

from collections.abc import Sequence

from oslo_config import cfg

from scheduler.cinder import items
from scheduler.common import conf_check
from scheduler.model.errors import BadInput

GROUP = "billet"
DEFAULT_CONFIG_FILES = ["/etc/billet/billet.conf"]
OPTS = [
    cfg.ListOpt(
        "config_files",
        default=DEFAULT_CONFIG_FILES,
        help="Files with the transport_url and [oslo_messaging_rabbit] options of Billet's "
        "broker, which need not be Cinder's.",
    ),
    cfg.BoolOpt(
        "shadow",
        default=False,
        help="Let Cinder's own scheduler decide, and only record what Billet would have done, for "
        "billet shadow report. No fault of Billet's then fails or delays a request.",
    ),
    cfg.StrOpt(
        "owner",
        default="cinder",
        regex=r"^\S{1,255}$",
        help="The label on this Cinder's claims. The driver releases any claim with this label "
        "that has no volume, so two Cinders on one Billet must each have their own.",
    ),
    cfg.IntOpt(
        "sync_interval",
        default=10,
        min=1,
        max=300,
        help="Seconds between polls for volumes that have been deleted, failed or moved.",
    ),
    cfg.BoolOpt(
        "count_snapshots",
        default=False,
        help="Whether a pool's allocated capacity includes its snapshots, each at its volume's "
        "size. If not, a snapshot is subtracted only until the pool's own figures can show it.",
    ),
]

# The driver, or Billet as it comes, does what these filters and weighers of Cinder's do.
BUILT_IN_PLUGINS = {
    "AvailabilityZoneFilter",
    "CapabilitiesFilter",
    "CapacityFilter",
    "CapacityWeigher",
    "IgnoreAttemptedHostsFilter",
    *items.VOLUME_HINTS.values(),
}


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTS)]


def unused_plugins(conf: cfg.ConfigOpts) -> list[str]:
    """The filters and weighers in cinder.conf that count only if Billet's own options have them."""
    configured = {*conf.scheduler_default_filters, *conf.scheduler_default_weighers}
    return sorted(configured - BUILT_IN_PLUGINS)


def broker_conf(paths: Sequence[str]) -> cfg.ConfigOpts:
    """Read Billet's files apart from Cinder's, whose options of the same names differ."""
    # Given no URL, oslo.messaging would try localhost. It defines the option itself, and refuses
    # a second definition, so the check is made on a copy.
    trial = _read(paths)
    trial.register_opt(cfg.StrOpt("transport_url", secret=True))
    try:
        conf_check.check(trial)
    except BadInput as error:
        raise BadInput(f"[{GROUP}] config_files: {error}") from None
    if not trial.transport_url:
        raise BadInput(f"[{GROUP}] config_files: [DEFAULT] transport_url must be set in one")
    return _read(paths)


def _read(paths: Sequence[str]) -> cfg.ConfigOpts:
    conf = cfg.ConfigOpts()
    try:
        conf([], default_config_files=list(paths), default_config_dirs=[], use_env=False)
    except (cfg.Error, OSError, UnicodeError) as error:
        raise BadInput(f"[{GROUP}] config_files: {conf_check.safe_message(error)}") from None
    return conf
