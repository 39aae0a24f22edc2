"""An LVM volume group, or a thin pool in one, exported over iSCSI."""

import json
import math
import os
import shlex
import subprocess
from typing import Any, NamedTuple

from oslo_config import cfg, types

from scheduler.model.errors import BadInput, BilletError
from volume_agent.drivers import VOLUME_NAME_PREFIX, VolumeDriver, gib_down, gib_up

COMMAND_SECONDS = 60
_NAME = types.String(regex=r"^[A-Za-z0-9+_.][A-Za-z0-9+_.-]*$", quotes=True)


class _LogicalVolume(NamedTuple):
    name: str
    attributes: str  # This is lv_attr in lvs(8).
    size: int
    pool: str
    origin: str
    data_percent: float | None


class _Space(NamedTuple):
    total: int
    free: int
    provisioned: int
    healthy: bool
    volumes: list[_LogicalVolume]


class LVMDriver(VolumeDriver):
    OPTS = (
        cfg.Opt(
            "volume_group",
            type=_NAME,
            default="cinder-volumes",
            help="For the lvm driver: the volume group.",
        ),
        cfg.StrOpt(
            "lvm_type",
            default="auto",
            choices=[
                ("auto", "Thin if the thin pool exists, else thick."),
                ("thick", "Report the volume group."),
                ("default", "Cinder's name for thick."),
                ("thin", "Report the thin pool."),
            ],
            help="For the lvm driver: how volumes are provisioned.",
        ),
        cfg.Opt(
            "thin_pool",
            type=_NAME,
            help="For the lvm driver: the thin pool. By default, the group's name and -pool.",
        ),
        cfg.FloatOpt(
            "max_over_subscription_ratio",
            default=20.0,
            min=1,
            max=1000,
            mutable=True,
            help="For the lvm driver: how many times a thin pool's size may be promised.",
        ),
        cfg.StrOpt(
            "lvm_command",
            default="lvm",
            help="For the lvm driver: how to run lvm(8). If the agent is not root: sudo -n lvm.",
        ),
        VOLUME_NAME_PREFIX,
    )

    def __init__(self, conf: cfg.ConfigOpts, backend: str) -> None:
        super().__init__(conf, backend)
        self._group: str = self.options.volume_group
        self._thin_pool: str | None = self.options.thin_pool or f"{self._group}-pool"
        if self.options.lvm_type in ("thick", "default"):
            self._thin_pool = None
        try:
            self._command = shlex.split(self.options.lvm_command)
        except ValueError as error:
            raise BadInput(f"[{backend}] lvm_command is not valid: {error}") from None
        if not self._command:
            raise BadInput(f"[{backend}] lvm_command must be set")

    def storage_ids(self) -> list[str]:
        ids = [f"the thin pool {self._group}/{self._thin_pool}"] if self._thin_pool else []
        return ids if self.options.lvm_type == "thin" else [f"the group {self._group}", *ids]

    def get_volume_stats(self) -> dict[str, Any]:
        # Volumes are read first, so that the figures include every consumer that is listed.
        volumes = self._volumes()
        pool = next((v for v in volumes if v.name == self._thin_pool), None)
        if pool is not None and not pool.attributes.startswith("t"):
            raise BilletError(f"{self._group}/{pool.name} is not a thin pool")
        if pool is None and self.options.lvm_type == "thin":
            raise BilletError(f"the thin pool {self._group}/{self._thin_pool} does not exist")
        space = _thin_space(pool, volumes) if pool else self._thick_space(volumes)

        stats = self.common_stats()
        consumers = self._consumers(space.volumes)
        figures = {
            "pool_name": stats["volume_backend_name"],
            "total_capacity_gb": gib_down(space.total),
            "free_capacity_gb": gib_down(space.free),
            "provisioned_capacity_gb": gib_up(space.provisioned),
            "reserved_percentage": stats["reserved_percentage"],
            "thin_provisioning_support": pool is not None,
            "thick_provisioning_support": pool is None,
            "max_over_subscription_ratio": self.options.max_over_subscription_ratio if pool else 1,
            "backend_state": "up" if space.healthy else "down",
            "QoS_support": False,
            "multiattach": True,
            "total_volumes": len(consumers),
            "consumers": consumers,
        }
        return {**stats, "storage_protocol": "iSCSI", "pools": [figures]}

    def _volumes(self) -> list[_LogicalVolume]:
        return [
            _LogicalVolume(
                row["lv_name"],
                row["lv_attr"],
                int(row["lv_size"]),
                row["pool_lv"],
                row["origin"],
                float(row["data_percent"]) if row["data_percent"] else None,
            )
            for row in self._report("lv", "lv_name,lv_attr,lv_size,pool_lv,origin,data_percent")
        ]

    def _thick_space(self, volumes: list[_LogicalVolume]) -> _Space:
        [group] = self._report("vg", "vg_attr,vg_size,vg_free")
        total, free = int(group["vg_size"]), int(group["vg_free"])
        permission, _, exported, partial = tuple(group["vg_attr"][:4])
        healthy = permission == "w" and exported != "x" and partial != "p"
        thick = [volume for volume in volumes if volume.attributes[0] not in "tV"]
        return _Space(total, free, total - free, healthy, thick)

    def _consumers(self, volumes: list[_LogicalVolume]) -> list[str]:
        prefix = self.options.volume_name_prefix
        # A snapshot's copy has an origin too, and only its name shows that it is no snapshot.
        return sorted(
            volume.name.removeprefix(prefix) or volume.name
            for volume in volumes
            if not volume.name.startswith("_snapshot")
            and (volume.name.startswith(prefix) or not volume.origin)
        )

    def _report(self, subject: str, columns: str) -> list[dict[str, str]]:
        command = [*self._command, f"{subject}s", "--reportformat", "json"]
        command += ["--units", "b", "--nosuffix", "-o", columns, self._group]
        name = f"{subject}s {self._group}"
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=COMMAND_SECONDS,
                env={**os.environ, "LC_ALL": "C", "LVM_SUPPRESS_FD_WARNINGS": "1"},
            )
        except subprocess.TimeoutExpired:
            raise BilletError(f"{name} did not end within {COMMAND_SECONDS} seconds") from None
        except OSError as error:
            raise BilletError(f"cannot run {command[0]} (lvm_command): {error.strerror}") from None
        if done.returncode:
            output = " ".join((done.stderr or done.stdout).decode(errors="replace").split())
            raise BilletError(f"{name} exited with status {done.returncode}: {output[-500:]}")
        try:
            rows: list[dict[str, str]] = json.loads(done.stdout)["report"][0][subject]
        except (ValueError, LookupError, TypeError):
            raise BilletError(f"{name} did not print a JSON report") from None
        return rows


def _thin_space(pool: _LogicalVolume, volumes: list[_LogicalVolume]) -> _Space:
    thin = [volume for volume in volumes if volume.pool == pool.name]
    provisioned = sum(volume.size for volume in thin)
    if pool.data_percent is None:  # An inactive pool does not say, so assume the worst.
        used = min(provisioned, pool.size)
    else:
        used = math.ceil(pool.size * pool.data_percent / 100)
    # These letters mean partial, failed, out of data space, and read-only metadata.
    healthy = pool.attributes[8] not in "pFDM"
    return _Space(pool.size, pool.size - used, provisioned, healthy, thin)
