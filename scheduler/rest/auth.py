"""Reaching an OpenStack service, from keystoneauth's options or from ``clouds.yaml``.

The clients are an extra, so they are imported only when a section is put to use.
"""

import contextlib
import importlib.util
from typing import TYPE_CHECKING

from oslo_config import cfg

from scheduler.common.conf_check import safe_message
from scheduler.model.errors import BadInput

if TYPE_CHECKING:
    from keystoneauth1.adapter import Adapter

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


def register(conf: cfg.ConfigOpts, group: str) -> None:
    conf.register_opts(OPTS, group)


def is_configured(conf: cfg.ConfigOpts, group: str) -> bool:
    return any(conf[group][opt.dest] for opt in _SWITCHES)


def require_clients(group: str) -> None:
    if not all(importlib.util.find_spec(name) for name in ("keystoneauth1", "openstack")):
        raise BadInput(f"[{group}] needs Billet's openstack extra to be installed")


def adapter(conf: cfg.ConfigOpts, group: str, service_type: str) -> "Adapter":
    """An adapter for the service that a registered section describes. It makes no request."""
    require_clients(group)
    from keystoneauth1 import exceptions

    try:
        client = (_from_cloud if conf[group].cloud else _from_options)(conf, group, service_type)
    except (exceptions.ClientException, TypeError) as error:
        raise BadInput(f"[{group}]: {safe_message(error)}") from None
    client.session.timeout = conf[group].timeout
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
    auth = loading.load_auth_from_conf_options(conf, group)
    if auth is None and not conf[group].endpoint_override:
        raise BadInput(f"[{group}] needs auth_type, cloud or endpoint_override")
    session = loading.load_session_from_conf_options(conf, group, auth=auth)
    client: Adapter = loading.load_adapter_from_conf_options(conf, group, session=session)
    client.service_type = client.service_type or service_type
    client.interface = client.interface or ["internal", "public"]
    return client


def _from_cloud(conf: cfg.ConfigOpts, group: str, service_type: str) -> "Adapter":
    import openstack.config
    import openstack.exceptions
    import yaml
    from keystoneauth1.adapter import Adapter

    try:
        region = openstack.config.OpenStackConfig().get_one(conf[group].cloud)
        session = region.get_session()
    except (openstack.exceptions.ConfigException, OSError, yaml.YAMLError) as error:
        raise BadInput(f"[{group}] cloud: {safe_message(error)}") from None
    return Adapter(
        session,
        service_type=service_type,
        interface=region.get_interface(service_type),
        region_name=region.get_region_name(service_type) or None,
        endpoint_override=conf[group].endpoint_override or region.get_endpoint(service_type),
    )
