"""Cinder's own fake driver, given real figures. This runs inside cinder-volume.

Metadata steers it: ``fail = create:a,extend:b`` fails those operations on those back ends, and
``wait_for = FILE`` holds an operation until that file exists. A group's copy heeds its sources'.
"""

import json
import time
from pathlib import Path

from cinder import exception
from cinder.tests import fake_driver
from cinder.volume import manager
from oslo_config import cfg

# Copying between back ends attaches both volumes to this machine, and these have no data.
manager.VolumeManager._copy_volume_data = lambda *args, **kwargs: None


class SizedDriver(fake_driver.FakeLoggingVolumeDriver):
    SUPPORTS_ACTIVE_ACTIVE = True

    def get_volume_stats(self, refresh=False):
        path = Path(cfg.CONF.state_path, f"{self.configuration.config_group}.json")
        return json.loads(path.read_text())

    def create_volume(self, volume):
        self._perform("create", volume)

    def create_group_from_src(
        self, context, group, volumes, group_snapshot, snapshots, source_group, source_vols
    ):
        for source in source_vols or snapshots:
            self._perform("copy", source)
        return None, None

    def create_snapshot(self, snapshot):
        self._perform("snapshot", snapshot)

    def extend_volume(self, volume, new_size):
        self._perform("extend", volume)

    def migrate_volume(self, ctxt, volume, host):
        assert "total_capacity_gb" in host["capabilities"]
        self._perform("migrate", volume)
        return True, None

    def retype(self, context, volume, new_type, diff, host):
        self._perform("retype", volume)
        return host["host"] == volume.host

    def clone_image(self, context, volume, image_location, image_meta, image_service):
        return None, True

    def update_migrated_volume(self, ctxt, volume, new_volume, original_volume_status):
        raise NotImplementedError

    def manage_existing_get_size(self, volume, existing_ref):
        return int(existing_ref["size"])

    def manage_existing_snapshot_get_size(self, snapshot, existing_ref):
        return int(existing_ref["size"])

    def _nothing(self, *args, **kwargs):
        pass

    create_cloned_volume = create_volume_from_snapshot = _nothing
    manage_existing = manage_existing_snapshot = unmanage = _nothing

    def _perform(self, operation, volume):
        while (gate := volume.metadata.get("wait_for")) and not Path(gate).exists():
            time.sleep(0.1)
        failing = volume.metadata.get("fail", "").split(",")
        if f"{operation}:{self.configuration.config_group}" in failing:
            raise exception.VolumeBackendAPIException(data=f"told to fail {operation}")
