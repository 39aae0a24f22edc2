"""Makes the values in ``nova.conf`` the defaults of Billet's own options."""

from collections.abc import Sequence
from typing import Any

from oslo_config import cfg

from scheduler.common.conf_check import safe_message
from scheduler.model.errors import BadInput
from scheduler.nova import options
from scheduler.nova.configuration import nova_conf
from scheduler.rest import auth

# Each [nova] option here has the same name in this section of nova.conf.
_SAME_NAME = {
    None: ("default_availability_zone", "service_down_time", "servicegroup_driver"),
    "scheduler": (*options.PREFILTERS, "enable_isolated_aggregate_filtering"),
    "workarounds": ("disable_fallback_pcpu_query", "disable_group_policy_check_upcall"),
}
_ENDPOINTS = {"placement": "placement", "glance": "image", "neutron": "network"}
# nova-scheduler itself signs in only as the first of these.
_CREDENTIALS = ("placement", "service_user", "keystone_authtoken")
_CONNECTION = ("cafile", "certfile", "keyfile", "insecure", "region_name", "valid_interfaces")
# A plug-in's options can also be written under these older names.
_OLDER_NAMES = {"project_name": "tenant_name", "project_id": "tenant_id", "username": "user_name"}


def take(conf: cfg.ConfigOpts, nova: cfg.ConfigOpts) -> None:
    values = {
        name: (nova[group] if group else nova)[name]
        for group, names in _SAME_NAME.items()
        for name in names
    }
    values |= {
        "transport_url": nova_conf.text(nova, None, "transport_url"),
        "control_exchange": nova_conf.text(nova, None, "control_exchange") or "nova",
        "max_attempts": min(nova.scheduler.max_attempts, options.MOST_ATTEMPTS),
        "api_database": nova.api_database.connection,
        "cell_database_template": nova.database.connection,
    }
    for group, service in _ENDPOINTS.items():
        values[f"{service}_endpoint_override"] = nova_conf.text(nova, group, "endpoint_override")
    for name, value in values.items():
        _set_default(conf, name, value)
    if not any(_is_set(conf, name) for name in ("auth_type", "auth_section", "cloud")):
        _take_credentials(conf, nova)


def take_broker(conf: cfg.ConfigOpts, files: Sequence[str]) -> None:
    import oslo_messaging
    import oslo_messaging.opts

    oslo_messaging.TransportURL.parse(conf, "rabbit://")  # This registers transport_url.
    # Nova's files are read only if need be, since whoever runs a command may not be allowed to.
    if _is_set(conf, "transport_url", group=None):
        return
    nova = nova_conf.read(files)
    if not (url := nova_conf.text(nova, None, "transport_url")):
        return
    _set_default(conf, "transport_url", url, group=None)
    # These say how to reach the broker. Billet's own queues keep their own settings.
    rabbit = dict(oslo_messaging.opts.list_opts())[nova_conf.RABBIT]
    connecting = [opt for opt in rabbit if opt.dest.startswith(("ssl", "rabbit_login_method"))]
    for target in (conf, nova):
        target.register_opts(connecting, nova_conf.RABBIT)
    nova_conf.check(nova)
    for opt in connecting:
        _set_default(conf, opt.dest, nova[nova_conf.RABBIT][opt.dest], nova_conf.RABBIT)


def _take_credentials(conf: cfg.ConfigOpts, nova: cfg.ConfigOpts) -> None:
    for group in _CREDENTIALS:
        section = nova_conf.text(nova, group, "auth_section") or group
        if auth_type := nova_conf.text(nova, section, "auth_type"):
            break
    else:
        return
    auth.require_clients(options.GROUP)
    from keystoneauth1 import exceptions, loading

    _set_default(conf, "auth_type", auth_type)
    try:
        loader = auth.register_plugin_options(conf, options.GROUP, auth_type)
    except exceptions.ClientException as error:
        raise BadInput(f"nova.conf's [{section}] auth_type: {safe_message(error)}") from None
    shared = loading.get_session_conf_options()
    shared += loading.get_adapter_conf_options(include_deprecated=False)
    connection_opts = [opt for opt in shared if opt.dest in _CONNECTION]
    conf.register_opts(connection_opts, options.GROUP)
    plugin_opts = loading.get_auth_plugin_conf_options(loader)
    for source, opts in ((section, plugin_opts), (group, connection_opts)):
        for opt in opts:
            names = (opt.dest, _OLDER_NAMES.get(opt.dest, opt.dest))
            if value := next(filter(None, (nova_conf.text(nova, source, n) for n in names)), None):
                _set_default(conf, opt.dest, value)


def _is_set(conf: cfg.ConfigOpts, name: str, group: str | None = options.GROUP) -> bool:
    """Whether Billet's own configuration gives an option a value."""
    found = conf.get_location(name, group)
    is_default = found is None or found.location.name in ("opt_default", "set_default")
    return not is_default and bool((conf[group] if group else conf)[name])


def _set_default(
    conf: cfg.ConfigOpts, name: str, value: Any, group: str | None = options.GROUP
) -> None:
    # oslo.config expands $ in a default, and Nova's value has been expanded once already.
    escaped = value.replace("$", "$$") if isinstance(value, str) else value
    try:
        conf.set_default(name, escaped, group)
    except ValueError:
        raise BadInput(f"nova.conf's value for {name} is not valid") from None
