"""``[nova] config_files``: the cloud's own ``nova.conf`` decides how Nova's requests are served.

``nova_conf`` reads the files as Nova does. ``defaults`` makes their values the defaults of Billet's
``[nova]`` options, so the rest of the front end reads only those. ``profiles`` turns their filters
and weighers into the profiles that Nova's requests name.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from oslo_config import cfg

from scheduler.model.text import printable
from scheduler.nova import options
from scheduler.nova.configuration import defaults, nova_conf, profiles

CURE = (
    f"Install a plug-in of each name, or list the name in [{options.GROUP}] waived to do without "
    "it. Then restart the scheduler."
)


class NovaConfiguration(NamedTuple):
    nova_conf: cfg.ConfigOpts
    # By name, the options in which each profile differs from Billet's [filter_scheduler].
    profiles: Mapping[str, Mapping[str, Any]]
    # These filters and weighers are on in Nova, but neither in Billet nor waived.
    lacking: tuple[str, ...]

    @property
    def problem(self) -> str:
        return f"nova.conf turns on {printable(', '.join(self.lacking))}, which Billet lacks"


def read(conf: cfg.ConfigOpts) -> NovaConfiguration | None:
    """Read Nova's files, if ``[nova] config_files`` names any. This changes nothing."""
    settings = conf[options.GROUP]
    if not settings.config_files:
        return None
    nova = nova_conf.read(settings.config_files)
    return NovaConfiguration(nova, *profiles.translate(nova, settings.waived))


def apply(conf: cfg.ConfigOpts, configuration: NovaConfiguration) -> None:
    """Make Nova's values the defaults of Billet's options. One that Billet's files set stays."""
    defaults.take(conf, configuration.nova_conf)


def follow(conf: cfg.ConfigOpts) -> NovaConfiguration | None:
    """Read Nova's files and apply them. It may be called again after they change."""
    configuration = read(conf)
    if configuration:
        apply(conf, configuration)
    return configuration


def share_broker(conf: cfg.ConfigOpts) -> None:
    """Have Billet's own RPC use Nova's broker, unless Billet's files name one."""
    conf.register_opt(options.CONFIG_FILES, options.GROUP)
    if files := conf[options.GROUP].config_files:
        defaults.take_broker(conf, files)


def messaging(conf: cfg.ConfigOpts) -> cfg.ConfigOpts:
    """The options with which to make a transport to Nova's broker, for its queue settings."""
    files = conf[options.GROUP].config_files
    return nova_conf.for_messaging(files, conf.state_path) if files else conf
