"""The errors that callers see. Class names, and the codes of refusals, are part of the RPC API."""

from typing import Any

# What a tenant may be told, by refusal code: no host, aggregate or figure of the fleet.
PUBLIC_MESSAGES = {
    "no_capacity": "There is not enough free capacity for this request.",
    "no_match": "No host offers what this request asks for.",
    "group_policy": "This request cannot be placed within its group's policy.",
    "hosts_down": "The hosts that could serve this request are out of service.",
    "search_limit": "No placement was found in the time allowed. Try a smaller request.",
    "unsupported": "This request needs a feature that the scheduler does not support.",
}


class BilletError(Exception):
    """Base of every error that Billet raises on purpose."""


class InvalidRequest(BilletError):
    """An argument is malformed or past a limit. The message names the field."""


class NotFound(BilletError):
    """The named claim, host, aggregate or group does not exist."""


class Conflict(BilletError):
    """The call contradicts what the ledger holds."""


class NotReady(BilletError):
    """Reports that could change the answer are not in yet. Safe to retry."""


class Unavailable(BilletError):
    """The scheduler is overloaded, or something that it needs is down. Safe to retry."""


class NoValidHost(BilletError):
    """The request cannot be placed. Its text is ``code: detail``."""

    def __init__(self, code: str, detail: str, explanation: dict[str, Any] | None = None) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail
        self.explanation = explanation or {}
        # oslo.messaging rebuilds an exception at the caller from its args and kwargs.
        self.kwargs = {"explanation": self.explanation}

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"

    @property
    def public_message(self) -> str:
        """The reason, fit to show a tenant."""
        return PUBLIC_MESSAGES.get(self.code, "No valid host was found.")


class BadInput(BilletError):
    """A file or option cannot be used. The message names the file and line, or the option."""
