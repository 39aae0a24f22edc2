"""The ``[monitoring]`` section. Notifications have oslo.messaging's own."""

from oslo_config import cfg

GROUP = "monitoring"

OPTS = [
    cfg.BoolOpt("enabled", default=False, help="Serve /metrics and /health over HTTP."),
    cfg.IPOpt(
        "bind_host",
        default="127.0.0.1",
        help="The address to listen on. There is no authentication or TLS.",
    ),
    cfg.IntOpt("bind_port", default=9786, min=1, max=65535, help="The port to listen on."),
    cfg.IntOpt(
        "census_interval",
        default=10,
        min=1,
        max=3600,
        help="Seconds between counts of hosts, claims and capacity, for metrics and for "
        "notifications of hosts going down.",
    ),
]


def register_opts(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(OPTS, GROUP)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTS)]
