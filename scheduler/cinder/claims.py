"""Makes claims match Cinder's database, since nothing tells a scheduler how an operation ended.

Creates are confirmed elsewhere: by the report that lists them, together with its figures.
"""

import enum
import functools
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta

from oslo_utils import timeutils

from scheduler.cinder import items
from scheduler.cinder.kept_rules import keeping_rules
from scheduler.cinder.records import Records, Volume
from scheduler.client import PAGE_SIZE, SchedulerClient
from scheduler.common.batches import batches, bisect_on_failure
from scheduler.model import errors
from scheduler.model.text import counted, printable
from scheduler.rpc.results import Claim

LOG = logging.getLogger(__name__)

# Every claim is reviewed often enough that an unconfirmed one survives a missed review.
REVIEW_SECONDS = 300
HOLD_SECONDS = 4 * REVIEW_SECONDS
_RENEW_BELOW = 3 * REVIEW_SECONDS
_ERRORS_OF_ONE_VOLUME = (errors.Conflict, errors.InvalidRequest, errors.NotFound)


class Step(enum.Enum):
    RELEASE = "released"
    ADOPT = "adopted"
    FINISH_MOVE = "finished the change of"
    ABORT_MOVE = "gave up the change of"
    RESIZE = "resized"
    RENEW = "renewed"


def next_step(claim: Claim | None, volume: Volume | None) -> Step | None:
    """What a claim needs, if anything, to match its volume."""
    if claim is None:
        return Step.ADOPT if volume and volume.is_consumer else None
    if volume is None or volume.failed:
        return Step.RELEASE
    if volume.is_consumer and (step := _correction(claim, volume)):
        return step
    if claim.get("planned_move") and not volume.moving:
        return None  # It lapses, unless ``billet plan apply`` is still there to renew it.
    left = claim["expires_in"]
    return Step.RENEW if left is not None and left < _RENEW_BELOW else None


def _correction(claim: Claim, volume: Volume) -> Step | None:
    if claim["moving_to"] == claim["host"] == volume.pool:
        return _end_in_place(claim, volume)
    if claim["moving_to"] == volume.pool:
        return Step.FINISH_MOVE
    if claim["host"] != volume.pool:
        return Step.ADOPT
    if claim["moving_to"]:
        return None if volume.moving or claim.get("planned_move") else Step.ABORT_MOVE
    if _is_retyped(claim, volume) or claim["project_id"] != volume.project_id:
        return Step.ADOPT
    surplus = claim["resources"].get("DISK_GB", 0) - volume.size
    # An earlier release of the driver grows the claim itself for an extend.
    return Step.RESIZE if surplus < 0 or (surplus and volume.status != "extending") else None


def _end_in_place(claim: Claim, volume: Volume) -> Step | None:
    """An extend or a retype has worked if the volume is no longer what its claim says."""
    if _is_retyped(claim, volume) or claim["resources"].get("DISK_GB") != volume.size:
        return Step.FINISH_MOVE
    if volume.moving or volume.status == "extending":
        return None
    # With no type to compare, take the new one. The next poll corrects that if it is wrong.
    return Step.ABORT_MOVE if "volume_type_id" in claim else Step.FINISH_MOVE


def _is_retyped(claim: Claim, volume: Volume) -> bool:
    return claim.get("volume_type_id", volume.volume_type_id) != volume.volume_type_id


class ClaimKeeper:
    """Brings claims up to date with their volumes.

    Every step is safe to repeat, so each cinder-scheduler runs a keeper and none is the leader.
    """

    def __init__(
        self, client: SchedulerClient, records: Records, owner: str, report_interval: int
    ) -> None:
        self._client, self._records, self._owner = client, records, owner
        self._time_to_report = timedelta(seconds=2 * report_interval)

    def review_all(self) -> None:
        """Compare every claim with every volume."""
        claims = {c["consumer"]: c for c in self._client.iter_claims(owner=self._owner)}
        volumes = {volume.id: volume for volume in self._records.volumes()}
        # Reading all that takes a while, so what looks wrong is read again before it is touched.
        self.follow(
            name
            for name in claims.keys() | volumes.keys()
            if next_step(claims.get(name), volumes.get(name))
        )

    def follow(self, volume_ids: Iterable[str]) -> None:
        """Bring these volumes' claims up to date."""
        for ids in batches(sorted(volume_ids), PAGE_SIZE):
            self._follow(ids)

    def current(self, volume_id: str) -> Claim:
        """A volume's claim, brought up to date."""
        for _ in Step:  # An earlier change may be unfinished, and one step can lead to another.
            if not self._follow([volume_id]):
                break
        claim = self._claims([volume_id]).get(volume_id)
        if claim is None:
            raise errors.NotFound(f"volume {volume_id} has no claim, and could not be adopted")
        return claim

    def prepare_move(self, volume_id: str) -> str:
        """Leave a volume's claim confirmed and not moving, ready to hold both ends of a move.

        Returns its pool.
        """
        claim = self.current(volume_id)
        if claim["moving_to"]:
            self._client.abort_move(volume_id)
        elif claim["state"] == "held":
            self._client.confirm_claims([volume_id])
        return claim["host"]

    def _follow(self, ids: Sequence[str]) -> bool:
        """Take the next step for each volume. Returns whether any was due."""
        before = self._claims(ids)
        volumes = {volume.id: volume for volume in self._records.volumes(ids)}
        steps = {n: step for n in ids if (step := next_step(before.get(n), volumes.get(n)))}
        # The volumes may be newer than the claims: one claimed and made between those two reads
        # would be adopted, as if it had no claim. Act only where both readings agree.
        after = self._claims(list(steps)) if steps else {}
        due = defaultdict(list)
        for name, step in steps.items():
            if next_step(after.get(name), volumes.get(name)) == step:
                due[step].append(name)
        for step, names in due.items():
            take = functools.partial(self._take_step, step, volumes)
            done = bisect_on_failure(take, names, _ERRORS_OF_ONE_VOLUME, _log_failure)
            if done:
                LOG.info("Billet %s %s", step.value, counted(done, "volume claim"))
        return bool(due)

    def _claims(self, ids: Sequence[str]) -> dict[str, Claim]:
        found = self._client.get_claims(consumers=ids, owner=self._owner)
        return {claim["consumer"]: claim for claim in found}

    def _take_step(self, step: Step, volumes: dict[str, Volume], names: Sequence[str]) -> None:
        match step:
            case Step.RELEASE:
                # The volumes of a group's copy take over its room before it is released.
                self.follow(self._records.members(names))
                self._client.release_claims(names, owner=self._owner)
            case Step.ADOPT:
                self._adopt([volumes[name] for name in names])
            case Step.FINISH_MOVE:
                self._client.confirm_claims(names, {n: str(volumes[n].pool) for n in names})
            case Step.RENEW:
                self._client.renew_claims(names, ttl=HOLD_SECONDS)
            case Step.ABORT_MOVE:
                for name in names:
                    self._client.abort_move(name)
            case Step.RESIZE:
                # The volumes already have these sizes, so capacity is not checked.
                sizes = [{"consumer": n, "resources": {"DISK_GB": volumes[n].size}} for n in names]
                self._client.amend_claims(sizes, owner=self._owner)

    def _adopt(self, volumes: Sequence[Volume]) -> None:
        specs = functools.cache(self._records.extra_specs)
        reported = timeutils.utcnow() - self._time_to_report
        claims = [
            items.adoption(v, specs(v.volume_type_id), self._owner, reported) for v in volumes
        ]
        keeping_rules(lambda keys: self._client.adopt_claims([claim | keys for claim in claims]))


def _log_failure(volume_id: str, error: Exception) -> None:
    LOG.warning("Billet's claim for volume %s is left as it is: %s", volume_id, printable(error))
