"""nova-scheduler's configuration, in the form in which Billet's code can decide by it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from oslo_config import cfg

from scheduler.nova import options
from scheduler.nova.configuration import defaults, nova_conf, profiles


class Reference(NamedTuple):
    paths: Sequence[str]  # There are none if Nova's files were not given.
    nova_conf: cfg.ConfigOpts
    conf: cfg.ConfigOpts  # These are Billet's options, as Nova's files alone would set them.
    profiles: Mapping[str, Mapping[str, Any]]
    lacking: tuple[str, ...]

    @property
    def settings(self) -> Any:
        return self.conf[options.GROUP]

    @property
    def filters(self) -> list[str]:
        return [name for name in self.nova_conf.filter_scheduler.enabled_filters if name]


def read(paths: Sequence[str], billets: cfg.ConfigOpts, blank: cfg.ConfigOpts) -> Reference:
    """``blank`` has Billet's options at their defaults, and becomes the reference's ``conf``."""
    nova = nova_conf.read(paths)
    if paths:
        defaults.take(blank, nova)
    named, lacking = profiles.translate(nova, billets[options.GROUP].waived)
    # An image's fence is a rule of Billet's, which Nova does not have.
    own = named[options.PROFILE]
    listed = [name for name in own["compute_filters"] if name != "ImageFenceFilter"]
    named[options.PROFILE] = own | {"compute_filters": listed, "baremetal_filters": listed}
    return Reference(
        paths, nova, blank if paths else _with_settings(blank, billets), named, lacking
    )


def _with_settings(blank: cfg.ConfigOpts, billets: cfg.ConfigOpts) -> cfg.ConfigOpts:
    """With nothing to say otherwise, Nova's request filters are taken to be Billet's."""
    for name in (*options.PREFILTERS, "default_availability_zone"):
        blank.set_override(name, billets[options.GROUP][name], options.GROUP)
    return blank
