"""The WSGI application: from a path to a route, and from its document to JSON or a page."""

import gzip
import json
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from importlib import resources
from typing import TYPE_CHECKING, Any

from webob import Request, Response

from scheduler import client
from scheduler.model import fields
from scheduler.model.text import quoted
from scheduler.web import openapi, parameters
from scheduler.web.budget import Busy
from scheduler.web.pages import Templates
from scheduler.web.route import API_PREFIX, Route
from scheduler.web.sources import Sources
from scheduler.web.views import ROUTES

if TYPE_CHECKING:  # Python 3.10 has no wsgiref.types.
    from _typeshed.wsgi import StartResponse, WSGIEnvironment

_STATIC = {"billet.css": "text/css", "icon.svg": "image/svg+xml"}
_HEADERS = {
    # The pages have no script and no inline style, so a name that became markup could do nothing.
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}
_STATUSES: dict[type[client.BilletError], HTTPStatus] = {
    client.InvalidRequest: HTTPStatus.BAD_REQUEST,
    client.NoValidHost: HTTPStatus.BAD_REQUEST,
    client.NotFound: HTTPStatus.NOT_FOUND,
    Busy: HTTPStatus.TOO_MANY_REQUESTS,
}
_COMPRESS_FROM_BYTES = 20_000


class WebApp:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._pages = Templates()
        self._routes = {route.name: route for route in ROUTES}
        self._description = openapi.describe(ROUTES)
        folder = resources.files("scheduler.web") / "static"
        self._static = {name: (folder / name).read_bytes() for name in _STATIC}

    def __call__(
        self, environ: "WSGIEnvironment", start_response: "StartResponse"
    ) -> Iterable[bytes]:
        request = Request(environ)
        response = self._respond(request, environ.get("PATH_INFO") or "/")
        response.headers.update(_HEADERS.items())
        accepts_gzip = "gzip" in request.headers.get("Accept-Encoding", "")
        if accepts_gzip and len(response.body) >= _COMPRESS_FROM_BYTES:
            response.body = gzip.compress(response.body, compresslevel=3)
            response.content_encoding, response.vary = "gzip", ["Accept-Encoding"]
        return response(environ, start_response)

    def _respond(self, request: Request, path: str) -> Response:
        if request.method not in ("GET", "HEAD"):
            response = _json_error(HTTPStatus.METHOD_NOT_ALLOWED, "Billet's page is read-only.")
            response.allow = ["GET", "HEAD"]
            return response
        if path.startswith(API_PREFIX):
            return self._api(request, path.removeprefix(API_PREFIX))
        name = path.removeprefix("/") or "fleet"
        if name in self._static:
            file = Response(self._static[name], content_type=_STATIC[name])
            file.md5_etag()
            file.conditional_response = True
            return file
        if name in self._routes:
            return self._page(request, self._routes[name])
        if name == "api":
            return self._html("api", result=self._description)
        # Links are relative, so that they work behind a proxy. This page may be at any depth.
        root = "../" * name.count("/")
        error = f"there is no page {quoted(name)}{fields.guess(name, self._routes)}"
        return self._html("base", HTTPStatus.NOT_FOUND, root=root, error=error)

    def _api(self, request: Request, name: str) -> Response:
        if name == "openapi.json":
            return _json(self._description)
        if name not in self._routes:
            return _json_error(HTTPStatus.NOT_FOUND, f"see {API_PREFIX}openapi.json for the paths")
        route = self._routes[name]
        try:
            document = route.view(self._sources, **_values(route, request))
            # A page can warn that its figures are old. A script would take them for new.
            if "read_at" in document and self._sources.failure:
                raise client.Unavailable(self._sources.failure)
        except client.BilletError as error:
            return _with_retry(_json_error(_status(error), str(error)), error)
        return _json(document)

    def _page(self, request: Request, route: Route) -> Response:
        query: dict[str, str] = {}
        try:
            query = {name: value for name, value in _query(request) if value}
            if route.waits_for and query.keys().isdisjoint(route.waits_for):
                return self._html(route.name, query=query)
            document = route.view(self._sources, **_values(route, request))
        except client.BilletError as error:
            page = self._html(route.name, _status(error), query=query, error=str(error))
            return _with_retry(page, error)
        return self._html(route.name, query=query, result=document)

    def _html(self, name: str, status: HTTPStatus = HTTPStatus.OK, **context: Any) -> Response:
        text = self._pages.render(name, self._sources, status=status, **context)
        # A name that came through JSON can have a lone surrogate in it.
        body = text.encode(errors="backslashreplace")
        return Response(body, status.value, content_type="text/html", charset="utf-8")


def _query(request: Request) -> list[tuple[str, str]]:
    try:
        return list(request.GET.items())
    except UnicodeError:
        raise client.InvalidRequest("the query is not in UTF-8") from None


def _values(route: Route, request: Request) -> dict[str, Any]:
    return parameters.parse(route.parameters, _query(request))


def _status(error: client.BilletError) -> HTTPStatus:
    return _STATUSES.get(type(error), HTTPStatus.SERVICE_UNAVAILABLE)


def _with_retry(response: Response, error: client.BilletError) -> Response:
    if isinstance(error, Busy):
        response.headers["Retry-After"] = str(error.retry_after)
    return response


def _json(document: Mapping[str, Any], status: HTTPStatus = HTTPStatus.OK) -> Response:
    body = f"{json.dumps(document)}\n".encode()
    return Response(body, status.value, content_type="application/json")


def _json_error(status: HTTPStatus, message: str) -> Response:
    return _json({"error": {"code": status.value, "message": message}}, status)
