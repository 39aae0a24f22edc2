"""The scheduler's options. Those marked mutable are read again on SIGHUP."""

from collections.abc import Sequence
from typing import Any

from oslo_config import cfg

from scheduler.common import conf as common
from scheduler.common import profile_options
from scheduler.ledger import opening
from scheduler.model import limits
from scheduler.monitoring import options as monitoring_options
from scheduler.nova import options as nova_options
from scheduler.rest import placement_options
from scheduler.state.settings import Settings

_DEFAULTS = Settings()
DEFAULT_OPTS = [
    cfg.IntOpt(
        "service_down_time",
        default=int(_DEFAULTS.service_down_time),
        min=1,
        max=limits.TTL,
        mutable=True,
        help="Seconds without a report after which a host is down.",
    ),
    cfg.FloatOpt(
        "max_over_subscription_ratio",
        default=_DEFAULTS.max_over_subscription_ratio,
        min=1,
        max=1e6,
        mutable=True,
        help="Over-subscription of a thin pool that reports no ratio of its own.",
    ),
    cfg.StrOpt(
        "scheduler_json_config_location",
        mutable=True,
        help="A JSON file of [filter_scheduler] options. Changes apply while the scheduler runs.",
    ),
]

SCHEDULER_OPTS = [
    cfg.IntOpt(
        "claim_ttl",
        default=int(_DEFAULTS.claim_ttl),
        min=1,
        max=limits.TTL,
        mutable=True,
        help="Seconds until an unconfirmed claim or move lapses, if its request does not say.",
    ),
    cfg.IntOpt(
        "history_max_age",
        default=7 * 24 * 3600,
        min=1,
        max=3650 * 24 * 3600,
        mutable=True,
        help="Seconds for which events are kept for 'billet history' and 'billet why'.",
    ),
    cfg.IntOpt(
        "history_max_count",
        default=100_000,
        min=1,
        max=limits.AMOUNT,
        mutable=True,
        help="The most events about consumers that are kept. As many about the fleet are kept too.",
    ),
]


FILTER_SCHEDULER_OPTS = profile_options.FILTER_SCHEDULER_OPTS

_OWN: list[tuple[str | None, Sequence[cfg.Opt]]] = [
    (None, DEFAULT_OPTS),
    ("scheduler", SCHEDULER_OPTS),
    ("filter_scheduler", FILTER_SCHEDULER_OPTS),
]


def register_rule_opts(conf: cfg.ConfigOpts) -> None:
    """The options that decisions depend on."""
    conf.register_opts(common.COMMON_OPTS)
    for group, opts in _OWN:
        conf.register_opts(opts, group=group)


def register_opts(conf: cfg.ConfigOpts) -> None:
    register_rule_opts(conf)
    opening.register_opts(conf)
    placement_options.register(conf)
    nova_options.register_opts(conf)
    monitoring_options.register_opts(conf)


def list_opts() -> list[tuple[str | None, Any]]:
    from scheduler.rpc.caller import UPGRADE_OPTS  # which needs oslo.messaging, unlike simulate

    return [(None, common.COMMON_OPTS), *_OWN, ("upgrade_levels", UPGRADE_OPTS)]


def read_settings(conf: cfg.ConfigOpts) -> Settings:
    return Settings(
        conf.scheduler.claim_ttl,
        conf.service_down_time,
        conf.report_interval,
        conf.max_over_subscription_ratio,
    )
