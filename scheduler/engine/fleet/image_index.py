"""How many claims on each host have each image property."""

from collections import Counter
from collections.abc import Mapping

from scheduler.model.claim import Claim
from scheduler.model.image_properties import STANDARD


class ImageIndex:
    """It is built on first use, so a scheduler that never weighs by images pays nothing for it."""

    def __init__(self, claims: Mapping[str, Claim]) -> None:
        self._claims = claims
        self._hosts: dict[tuple[str, str], Counter[str]] | None = None

    def hosts_with(self, key: str, value: str) -> Mapping[str, int]:
        """By host, the claims whose image has this value of one of Nova's standard properties."""
        if self._hosts is None:
            self._hosts = {}
            for claim in self._claims.values():
                self.follow(None, claim)
        return self._hosts.get((key, value), {})

    def follow(self, old: Claim | None, new: Claim | None) -> None:
        """Take a change to a claim."""
        if self._hosts is None:
            return
        if new:
            for entry in _standard_properties(new):
                self._hosts.setdefault(entry, Counter())[new.host] += 1
        if old:
            for entry in _standard_properties(old):
                counts = self._hosts[entry]
                counts[old.host] -= 1
                if not counts[old.host]:
                    del counts[old.host]
                if not counts:
                    del self._hosts[entry]


def _standard_properties(claim: Claim) -> list[tuple[str, str]]:
    return [entry for entry in claim.item.image.items() if entry[0] in STANDARD]
