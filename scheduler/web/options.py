"""The ``[web]`` section. Keystone's middleware has its own, ``[keystone_authtoken]``."""

from oslo_config import cfg

GROUP = "web"

OPTS = [
    cfg.IPOpt(
        "bind_host",
        default="127.0.0.1",
        help="The address that billet-web listens on. Any but loopback needs an auth_strategy.",
    ),
    cfg.IntOpt("bind_port", default=9787, min=0, max=65535, help="The port, or 0 for any."),
    cfg.StrOpt(
        "auth_strategy",
        default="noauth",
        choices=["noauth", "http_basic", "keystone"],
        help="How visitors sign in.",
    ),
    cfg.ListOpt(
        "allowed_hosts",
        default=[],
        help="With noauth, the names by which a proxy's visitors ask for the page. Any other but "
        "localhost is refused, so that no other site can read the page through a local browser.",
    ),
    cfg.StrOpt(
        "http_basic_auth_user_file",
        default="/etc/billet/htpasswd",
        help="With http_basic, the users and their passwords, as 'htpasswd -B' writes them.",
    ),
    cfg.StrOpt("reader_role", default="reader", help="With keystone, the role that is needed."),
    cfg.ListOpt(
        "reader_projects",
        default=[],
        help="With keystone, the ids of projects in which reader_role admits a visitor. It always "
        "does on the system. Other projects do not count: every tenant is a reader of its own.",
    ),
    cfg.StrOpt("ssl_cert_file", help="A PEM certificate and its chain. This turns TLS on."),
    cfg.StrOpt("ssl_key_file", help="Its private key, unless that is in the same file."),
    cfg.IntOpt(
        "refresh_interval",
        default=10,
        min=1,
        max=3600,
        help="The least seconds between readings of the whole fleet, which all visitors share.",
    ),
    cfg.FloatOpt(
        "scheduler_share",
        default=0.05,
        min=0.001,
        max=1,
        help="The share of a scheduler's time that each of these may take: reading the whole "
        "fleet, visitors' lookups, and their costly questions.",
    ),
]


def register_opts(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(OPTS, GROUP)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTS)]
