"""Who may see the page. Each strategy wraps the whole application, so no route can be left out."""

import base64
import importlib.util
import ipaddress
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from oslo_config import cfg
from webob import Request, Response, exc

from scheduler.model.errors import BadInput
from scheduler.web import options

if TYPE_CHECKING:  # Python 3.10 has no wsgiref.types.
    from _typeshed.wsgi import StartResponse, WSGIApplication, WSGIEnvironment

LOG = logging.getLogger(__name__)

_CHALLENGE = 'Basic realm="Billet", charset="UTF-8"'
_BCRYPT_BYTES = 72  # htpasswd ignores the rest of a longer password, and bcrypt 5 refuses it.


def protect(app: "WSGIApplication", conf: cfg.ConfigOpts) -> "WSGIApplication":
    """Put ``[web] auth_strategy`` in front of the application."""
    settings = conf[options.GROUP]
    if settings.auth_strategy == "http_basic":
        return _with_passwords(app, settings.http_basic_auth_user_file)
    if settings.auth_strategy == "keystone":
        return _with_keystone(app, conf)
    if not is_loopback(settings.bind_host):
        raise BadInput(
            f"[web] bind_host {settings.bind_host} is not loopback, so "
            "[web] auth_strategy must be http_basic or keystone"
        )
    return _local_only(app, settings.allowed_hosts)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _local_only(app: "WSGIApplication", allowed_hosts: list[str]) -> "WSGIApplication":
    """Refuse other names. Any site can point its own at loopback, and then read the answers."""
    allowed = {name.lower() for name in allowed_hosts}

    def respond(request: Request) -> "WSGIApplication":
        name = request.headers.get("Host") and request.domain.lower()
        if not name or name in allowed or is_loopback(name):
            return app
        return _refusal(403, "Ask for localhost, or add this name to [web] allowed_hosts.")

    return _as_wsgi(respond)


def _with_passwords(app: "WSGIApplication", path: str) -> "WSGIApplication":
    """oslo.middleware's basic authentication.

    Its middleware class reads only the global options, and never asks a browser for a password.
    So this calls the functions beneath it.
    """
    _require("bcrypt", "http_basic")
    from oslo_middleware import basic_auth

    try:
        basic_auth.validate_auth_file(path)
    except Exception as error:  # Each release raises classes of its own.
        problem = getattr(error.__context__, "strerror", None) or str(error)
        raise BadInput(f"[web] http_basic_auth_user_file {path}: {problem}") from None

    def respond(request: Request) -> "WSGIApplication":
        if credentials := _basic_credentials(request):
            user, password = credentials
            try:
                basic_auth.authenticate(path, user, password[:_BCRYPT_BYTES])
            except exc.HTTPUnauthorized:
                pass
            except (exc.HTTPBadRequest, ValueError) as error:
                LOG.error("Cannot check a password against %s: %s", path, error)
                return _refusal(503, "The file of passwords cannot be used.")
            else:
                return app
        return _refusal(401, "Sign in with a user name and password.")

    return _as_wsgi(respond)


def _with_keystone(app: "WSGIApplication", conf: cfg.ConfigOpts) -> "WSGIApplication":
    """A browser cannot send ``X-Auth-Token``, so a token may also come as a basic password."""
    _require("keystonemiddleware", "keystone")
    from keystoneauth1 import exceptions
    from keystonemiddleware import auth_token

    from scheduler.rest import sign_in

    settings = conf[options.GROUP]
    role, projects = settings.reader_role, settings.reader_projects

    def authorize(request: Request) -> "WSGIApplication":
        token = request.environ["keystone.token_info"]["token"]
        on_system = token.get("system", {}).get("all")
        in_scope = on_system or token.get("project", {}).get("id") in projects
        if in_scope and role.lower() in (each["name"].lower() for each in token.get("roles", ())):
            return app
        return _refusal(
            403, f"This needs the role {role} on the system, or in one of [web] reader_projects."
        )

    fixed = {"delay_auth_decision": False, "include_service_catalog": False}
    try:
        middleware = auth_token.AuthProtocol(
            _as_wsgi(authorize), {"oslo_config_config": conf, **fixed}
        )
    except exceptions.ClientException as error:
        raise BadInput(f"[keystone_authtoken]: {error}") from None
    if not (conf.keystone_authtoken.auth_type or conf.keystone_authtoken.auth_section):
        raise BadInput("[web] auth_strategy is keystone, but [keystone_authtoken] has no auth_type")
    # The middleware has no public way to its plug-in.
    sign_in.back_off(middleware._auth, "[keystone_authtoken]")

    def respond(request: Request) -> "WSGIApplication":
        if credentials := _basic_credentials(request):
            request.headers.setdefault("X-Auth-Token", credentials[1].decode("latin-1"))
        token = request.headers.get("X-Auth-Token", "")
        if token.strip() and token.isascii() and token.isprintable():
            try:
                response = request.get_response(middleware)
            except sign_in.SignInRefused as refusal:
                LOG.error("%s. Correct them or unlock the user, and then restart.", refusal)
                return _refusal(503, "Tokens cannot be checked at present. The log says why.")
            if response.status_code != 401:
                return response
        return _refusal(401, "Send a Keystone token, as X-Auth-Token or as any user's password.")

    return _as_wsgi(respond)


def _basic_credentials(request: Request) -> tuple[str, bytes] | None:
    scheme, _, encoded = request.headers.get("Authorization", "").strip().partition(" ")
    try:
        user, password = base64.b64decode(encoded.strip(), validate=True).split(b":", 1)
        name = user.decode()
    except ValueError:
        return None
    # oslo.middleware writes the name to the log as it is.
    usable = scheme.lower() == "basic" and name.isprintable() and b"\0" not in password
    return (name, password) if usable else None


def _require(package: str, strategy: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise BadInput(f"[web] auth_strategy {strategy} needs {package}; install the web extra")


def _refusal(status: int, message: str) -> Response:
    response = Response(status=status, json_body={"error": {"code": status, "message": message}})
    if status == 401:
        response.headers["WWW-Authenticate"] = _CHALLENGE
    return response


def _as_wsgi(choose: Callable[[Request], "WSGIApplication"]) -> "WSGIApplication":
    def app(environ: "WSGIEnvironment", start_response: "StartResponse") -> Any:
        return choose(Request(environ))(environ, start_response)

    return app
