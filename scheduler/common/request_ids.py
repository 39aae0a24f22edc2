"""The request that this thread is serving. The RPC server notes it as each message arrives."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from oslo_context import context

P = ParamSpec("P")
T = TypeVar("T")


def current() -> str | None:
    request = context.get_current()
    return request.request_id if request else None


def header() -> dict[str, str]:
    """What makes another service log its work under the same request."""
    request = context.get_current()
    return {"X-OpenStack-Request-ID": request.global_id} if request else {}


def carried_to(work: Callable[P, T]) -> Callable[P, T]:
    """``work`` as part of this thread's request, for a pool's thread to run."""
    request = context.get_current()

    @functools.wraps(work)
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        if request:
            request.update_store()
        return work(*arguments, **options)

    return run
