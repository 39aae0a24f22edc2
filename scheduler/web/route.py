"""A route: one question, which has a page and an address in the API."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from scheduler.web.parameters import Parameter

API_PREFIX = "/api/v1/"

View = Callable[..., Mapping[str, Any]]


class Route(NamedTuple):
    """``view`` takes ``Sources`` and the parameters that are given, and returns a TypedDict.

    Its docstring describes it in the API, and its page is ``templates/NAME.html``. Names of hosts
    and consumers are always parameters: in a path, a browser or proxy could alter ``/`` or ``..``.
    """

    name: str
    view: View
    parameters: Sequence[Parameter] = ()
    # The page is a form alone until one of these is given.
    waits_for: Sequence[str] = ()
