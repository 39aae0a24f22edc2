"""What was left out of agents' reports, so that a refusal can name that as a possible cause."""

from typing import NamedTuple

from scheduler.model.reports import WHOLE_REPORT, Sender
from scheduler.model.text import counted


class _Omission(NamedTuple):
    entries: list[tuple[str, str]]  # each host or whole report, with the reason
    current_until: float


class Omissions:
    def __init__(self) -> None:
        self._by_sender: dict[Sender, _Omission] = {}
        # By kind, the latest of the senders for which the scheduler had no room.
        self._unadmitted: dict[str, Sender] = {}

    def snapshot(self) -> "Omissions":
        other = Omissions()
        other._by_sender = self._by_sender.copy()
        return other

    def record(self, sender: Sender, entries: list[tuple[str, str]], current_until: float) -> None:
        """Take what was left out of a sender's latest report, which may be nothing."""
        if self._unadmitted.get(sender.service_name) == sender:
            del self._unadmitted[sender.service_name]
        if entries:
            self._by_sender[sender] = _Omission(entries, current_until)
        else:
            self.forget(sender)

    def record_unadmitted(self, sender: Sender, reason: str, current_until: float) -> None:
        """Note a sender past the limit on agents. Keeping one of each kind bounds the memory."""
        if earlier := self._unadmitted.get(sender.service_name):
            self.forget(earlier)
        self.record(sender, [(WHOLE_REPORT, reason)], current_until)
        self._unadmitted[sender.service_name] = sender

    def forget(self, sender: Sender) -> None:
        self._by_sender.pop(sender, None)

    def of_kind(self, kind: str, since: float) -> str | None:
        """The first omission that was still current after ``since``, and how many others are."""
        found = [
            (sender, omission.entries)
            for sender, omission in self._by_sender.items()
            if sender.service_name == kind and omission.current_until > since
        ]
        if not found:
            return None
        sender, entries = found[0]
        text = _describe(sender, *entries[0])
        others = sum(len(entries) for _, entries in found) - 1
        return f"{text} (see billet agent list for {counted(others, 'other')})" if others else text

    def of_host(self, name: str) -> str | None:
        """Why a host of this name was left out, if one was."""
        for sender, omission in self._by_sender.items():
            for label, reason in omission.entries:
                if name in (label, f"{sender.host}#{label}"):
                    return _describe(sender, label, reason)
        return None


def _describe(sender: Sender, label: str, reason: str) -> str:
    if label == WHOLE_REPORT:
        return f"the report of {sender.agent} was rejected: {reason}"
    return f"{label} was left out of the report of {sender.agent}: {reason}"
