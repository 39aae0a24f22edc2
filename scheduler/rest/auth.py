"""Reaching an OpenStack service, from keystoneauth's options or from ``clouds.yaml``.

The clients are an extra, so they are imported only when a section is put to use. SIGHUP reads
the credentials again, but nothing else in the section.
"""

import contextlib
import importlib.util
import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from oslo_config import cfg

from scheduler.common.conf_check import safe_message
from scheduler.model.errors import BadInput

if TYPE_CHECKING:
    from keystoneauth1.adapter import Adapter

LOG = logging.getLogger(__name__)

POLICY_CURE = "Give Billet's user its role, and install the files in etc/policy."

_AUTH_TYPE = cfg.StrOpt(
    "auth_type",
    help="A keystoneauth plug-in, such as password. Its options go in this section, and so do "
    "keystoneauth's others, such as cafile, region_name and valid_interfaces.",
)
# Setting any one of these puts the section to use.
_SWITCHES = [
    _AUTH_TYPE,
    cfg.StrOpt("auth_section", help="Another section to read auth_type and its options from."),
    cfg.StrOpt("cloud", help="An entry of clouds.yaml, in place of keystoneauth's options."),
    cfg.StrOpt("endpoint_override", help="The service's URL, in place of the catalog's."),
]
OPTS = [
    *_SWITCHES,
    cfg.FloatOpt("timeout", default=15, min=0.1, help="Seconds to wait for an HTTP answer."),
]
_OPERATORS_TIMEOUT = 120  # seconds for an answer, unless clouds.yaml has api_timeout
_secret_options: set[str] = set()
_renewals: list[tuple[cfg.ConfigOpts, Callable[[], None]]] = []


def register(conf: cfg.ConfigOpts, group: str) -> None:
    conf.register_opts(OPTS, group)


def is_configured(conf: cfg.ConfigOpts, group: str) -> bool:
    return any(conf[group][opt.dest] for opt in _SWITCHES)


def _has_clients() -> bool:
    return all(importlib.util.find_spec(name) for name in ("keystoneauth1", "openstack"))


def require_clients(group: str) -> None:
    if not _has_clients():
        raise BadInput(f"[{group}] needs Billet's openstack extra to be installed")


def adapter(conf: cfg.ConfigOpts, group: str, service_type: str) -> "Adapter":
    """An adapter for the service that a registered section describes. It makes no request."""
    require_clients(group)
    client = _new_adapter(conf, group, service_type)
    client.session.timeout = conf[group].timeout

    def take_new_credentials() -> None:
        try:
            old, new = client.session.auth, _new_adapter(conf, group, service_type).session.auth
        except BadInput as error:
            LOG.error("Keeping the credentials as they were: %s", error)
            return
        # Unchanged credentials keep their token, in case Keystone is away just now.
        unchanged = old and new and old.get_cache_id() and old.get_cache_id() == new.get_cache_id()
        if not unchanged:
            client.session.auth = new

    _renewals.append((conf, take_new_credentials))
    conf.register_mutate_hook(renew_credentials)
    return client


def renew_credentials(conf: cfg.ConfigOpts, *_changes: object) -> None:
    """Give each of ``conf``'s adapters the credentials that its section has now. SIGHUP does."""
    for owner, renew in _renewals:
        if owner is conf:
            renew()


def _new_adapter(conf: cfg.ConfigOpts, group: str, service_type: str) -> "Adapter":
    from keystoneauth1 import exceptions

    from scheduler.rest import sign_in

    cloud = conf[group].cloud
    try:
        client = (_from_cloud if cloud else _from_options)(conf, group, service_type)
    except (exceptions.ClientException, TypeError) as error:
        raise BadInput(f"[{group}]: {safe_message(error)}") from None
    source = f"clouds.yaml for {cloud}" if cloud else f"[{conf[group].auth_section or group}]"
    sign_in.back_off(client.session.auth, source)
    return client


def _from_options(conf: cfg.ConfigOpts, group: str, service_type: str) -> "Adapter":
    from keystoneauth1 import loading

    ours = {opt.dest for opt in OPTS}
    theirs = loading.get_session_conf_options()
    theirs += loading.get_adapter_conf_options(include_deprecated=False)
    conf.register_opts([opt for opt in theirs if opt.dest not in ours], group)
    if section := conf[group].auth_section:
        with contextlib.suppress(cfg.DuplicateOptError):
            conf.register_opt(_AUTH_TYPE, section)
    auth = _plugin(conf, section or group)
    if auth is None and not conf[group].endpoint_override:
        raise BadInput(f"[{group}] needs auth_type, cloud or endpoint_override")
    session = loading.load_session_from_conf_options(conf, group, auth=auth)
    client: Adapter = loading.load_adapter_from_conf_options(conf, group, session=session)
    client.service_type = client.service_type or service_type
    client.interface = client.interface or ["internal", "public"]
    return client


def _plugin(conf: cfg.ConfigOpts, section: str) -> Any:
    if not conf[section].auth_type:
        return None
    loader = register_plugin_options(conf, section, conf[section].auth_type)
    return loader.load_from_options_getter(lambda opt: conf[section][opt.dest])


def register_plugin_options(conf: cfg.ConfigOpts, section: str, auth_type: str) -> Any:
    """Register a keystoneauth plug-in's options as mutable. Returns its loader."""
    from keystoneauth1 import loading

    loader: Any = loading.get_plugin_loader(auth_type)
    for opt in loading.get_auth_plugin_conf_options(loader):
        opt.mutable = True
        if opt.dest not in conf[section]:
            conf.register_opt(opt, section)
        if opt.secret:
            _secret_options.add(opt.name)
    logging.getLogger(cfg.__name__).addFilter(_hide_secrets)
    return loader


def _hide_secrets(record: logging.LogRecord) -> bool:
    """On SIGHUP, oslo.config logs a changed option's old and new values, even if it is secret."""
    if isinstance(record.args, dict) and record.args.get("option") in _secret_options:
        record.args = {**record.args, "old_val": "****", "new_val": "****"}
    return True


def operators_adapter(cloud: str | None, service_type: str) -> "Adapter":
    """An adapter with the credentials of whoever runs a command, found as ``openstack`` does."""
    if not _has_clients():
        raise BadInput("migrating needs Billet's openstack extra to be installed")
    cloud = cloud or os.environ.get("OS_CLOUD")
    client = _cloud_adapter(cloud, service_type, "cannot sign in; see --os-cloud")
    client.session.timeout = client.session.timeout or _OPERATORS_TIMEOUT
    return client


def _from_cloud(conf: cfg.ConfigOpts, group: str, service_type: str) -> "Adapter":
    client = _cloud_adapter(conf[group].cloud, service_type, f"[{group}] cloud")
    client.endpoint_override = conf[group].endpoint_override or client.endpoint_override
    return client


def _cloud_adapter(cloud: str | None, service_type: str, subject: str) -> "Adapter":
    import openstack.config
    import openstack.exceptions
    import yaml
    from keystoneauth1.adapter import Adapter
    from keystoneauth1.exceptions import ClientException

    try:
        region = openstack.config.OpenStackConfig().get_one(cloud)
        session = region.get_session()
    except (
        openstack.exceptions.ConfigException,
        ClientException,
        OSError,
        yaml.YAMLError,
    ) as error:
        raise BadInput(f"{subject}: {safe_message(error)}") from None
    return Adapter(
        session,
        service_type=service_type,
        interface=region.get_interface(service_type),
        region_name=region.get_region_name(service_type) or None,
        endpoint_override=region.get_endpoint(service_type),
    )
