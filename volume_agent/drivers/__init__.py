"""Storage back ends. Drivers are plug-ins in the ``billet.volume_drivers`` namespace."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar

from oslo_config import cfg

GIB = 2**30

VOLUME_NAME_PREFIX = cfg.StrOpt(
    "volume_name_prefix",
    default="volume-",
    help="What stands before a consumer's id in the name of its logical volume or file.",
)


class VolumeDriver(abc.ABC):
    """Measures one back end. The constructor may raise ``BadInput``, and must not wait."""

    OPTS: ClassVar[Sequence[cfg.Opt]] = ()  # These are registered in the back end's section.
    VENDOR = "Open Source"
    VERSION = "1.0"

    def __init__(self, conf: cfg.ConfigOpts, backend: str) -> None:
        self.conf = conf
        self.backend = backend
        self.options = conf[backend]

    @abc.abstractmethod
    def get_volume_stats(self) -> dict[str, Any]:
        """Return the back end's figures, read afresh, as docs/reports.md describes them.

        Raise if that cannot be done. A ``BilletError`` or ``OSError`` is logged as one line,
        anything else with its traceback.
        """

    def storage_ids(self) -> list[str]:
        """Name the storage that this back end may count, so that no other counts it too."""
        return []

    def common_stats(self) -> dict[str, Any]:
        """The required fields that come from the options and the class."""
        return {
            "volume_backend_name": self.options.volume_backend_name or self.backend,
            "vendor_name": self.VENDOR,
            "driver_version": self.VERSION,
            "reserved_percentage": self.options.reserved_percentage,
        }


def gib_down(size: int) -> float:
    """Bytes as GiB to two places. Room is rounded down, and use is rounded up."""
    return size * 100 // GIB / 100


def gib_up(size: int) -> float:
    return -(-size * 100 // GIB) / 100
