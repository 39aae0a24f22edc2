"""Who may see the page, and TLS."""

import base64
import datetime
import http.client
import ipaddress
import json
import socket
import ssl
import subprocess
from urllib.parse import urlsplit

import bcrypt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from webob import Request, Response

from scheduler.common.http_server import WORKERS, WebServer
from scheduler.model.errors import BadInput
from scheduler.web.service import WebService
from tests.support.daemons import BIN
from tests.support.processes import LOOPBACK, PATIENCE
from tests.support.web import RecordingClient, Site, serving, web_conf

PATHS = ["", "api/v1/fleet", "api/v1/openapi.json", "billet.css", "nothing"]


def basic(user, password):
    return {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}


def entry(user, password):
    return f"{user}:{bcrypt.hashpw(password.encode()[:72], bcrypt.gensalt(4)).decode()}\n"


def test_it_listens_on_loopback_by_default(site):
    assert urlsplit(site.url).hostname == LOOPBACK


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bind_host": "0.0.0.0"}, "auth_strategy must be http_basic or keystone"),
        ({"bind_host": "::"}, "auth_strategy must be http_basic or keystone"),
        ({"auth_strategy": "http_basic", "http_basic_auth_user_file": "no"}, "no: No such file"),
        ({"auth_strategy": "http_basic", "http_basic_auth_user_file": "md5"}, "md5: Only bcrypt"),
        ({"auth_strategy": "keystone"}, r"\[keystone_authtoken\] has no auth_type"),
        ({"ssl_key_file": "md5"}, "ssl_cert_file is not"),
        ({"ssl_cert_file": "md5"}, "cannot use md5 as a PEM certificate"),
    ],
)
def test_it_refuses_to_start(cloud, tmp_path, monkeypatch, settings, message):
    """The service is only made here. It would not listen until it was started."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "md5").write_text("ops:$apr1$abc$def\n")
    with pytest.raises(BadInput, match=message):
        WebService(web_conf(**settings), RecordingClient(cloud))


def test_the_program_exits_2_for_an_open_address_with_no_sign_in(tmp_path):
    conf = tmp_path / "billet.conf"
    conf.write_text("[DEFAULT]\ntransport_url = fake:/\n[web]\nbind_host = 192.0.2.1\n")
    command = [BIN / "billet-web", f"--config-file={conf}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 2
    assert "billet-web: [web] bind_host 192.0.2.1 is not loopback, so " in done.stderr


def test_without_sign_in_it_answers_only_to_its_own_names(cloud):
    with serving(cloud, allowed_hosts=["Billet.example"]) as site:
        for name in ("localhost:9787", "[::1]:9787", LOOPBACK, "billet.example"):
            assert site.get("", headers={"Host": name}).status == 200
        assert site.get("", headers={"Host": "other.example"}).status == 403


def test_basic_authentication(cloud, tmp_path):
    users = tmp_path / "htpasswd"
    users.write_text(entry("ops", "pass:wörd") + entry("long", "p" * 100))
    with serving(cloud, auth_strategy="http_basic", http_basic_auth_user_file=str(users)) as site:
        for path in PATHS:
            answer = site.get(path)
            assert answer.status == 401
            assert answer.headers["WWW-Authenticate"].startswith("Basic realm=")
        for headers in (
            basic("ops", "wrong"),
            basic("ops", ""),
            basic("nobody", "pass:wörd"),
            {"Authorization": "Basic ???"},
            {"Authorization": "Bearer"},
        ):
            assert site.get("", headers=headers).status == 401
        assert site.get("", headers=basic("ops", "pass:wörd")).status == 200
        assert site.get("", headers=basic("long", "p" * 100)).status == 200

        users.write_text(entry("new", "secret"))
        assert site.get("", headers=basic("ops", "pass:wörd")).status == 401
        assert site.get("", headers=basic("new", "secret")).status == 200
        users.unlink()
        assert site.get("", headers=basic("new", "secret")).status == 503


@pytest.fixture
def refused_sign_ins():
    return []


@pytest.fixture
def keystone(refused_sign_ins):
    """Stands for Keystone's token API. A token is named for its scope and role."""

    def app(environ, start_response):
        request = Request(environ)
        base, anyone = f"{request.host_url}/v3", {"id": "x", "name": "x"}
        user = {**anyone, "domain": anyone}
        token = {"expires_at": "2999-01-01T00:00:00Z", "methods": ["password"], "user": user}
        if request.method == "POST" and "outdated" in request.text:
            refused_sign_ins.append(request.path)
            response = Response(status=401)
        elif request.method == "POST":
            endpoints = [{"interface": name, "url": base} for name in ("internal", "admin")]
            token["catalog"] = [{"type": "identity", "endpoints": endpoints}]
            response = Response(status=201, json_body={"token": token})
            response.headers["X-Subject-Token"] = "service"
        elif request.path.endswith("/auth/tokens"):
            scope, _, role = request.headers["X-Subject-Token"].partition("-")
            token["roles"] = [{"id": role, "name": role}]
            if scope == "system":
                token["system"] = {"all": True}
            else:
                token["project"] = {**user, "id": scope}
            response = Response(status=200 if role else 404, json_body={"token": token})
        else:
            version = {"id": "v3.14", "status": "stable", "links": [{"rel": "self", "href": base}]}
            response = Response(json_body={"version": version})
        return response(environ, start_response)

    server = WebServer(LOOPBACK, 0, app, "test")
    server.start_in_background()
    yield f"http://{LOOPBACK}:{server.bind_addr[1]}/v3"
    server.close()


def keystone_conf(directory, url, password):
    conf = directory / "web.conf"
    conf.write_text(
        f"[keystone_authtoken]\nauth_type = password\nauth_url = {url}\nproject_id = service\n"
        f"www_authenticate_uri = {url}\nuser_id = billet\npassword = {password}\n"
    )
    return conf


def test_an_outdated_password_is_not_tried_for_every_visitor(
    cloud, keystone, refused_sign_ins, tmp_path
):
    conf = keystone_conf(tmp_path, keystone, "outdated")
    with serving(cloud, conf, auth_strategy="keystone") as site:
        for number in range(3):
            assert site.get("", headers={"X-Auth-Token": f"token-{number}"}).status == 503
    assert len(refused_sign_ins) == 1


def test_keystone_admits_readers_of_the_cloud_and_not_tenants(cloud, keystone, tmp_path):
    conf = keystone_conf(tmp_path, keystone, "x")
    with serving(cloud, conf, auth_strategy="keystone", reader_projects=["oncall"]) as site:

        def status(token):
            return site.get("api/v1/fleet", headers={"X-Auth-Token": token}).status

        assert [site.get(path).status for path in PATHS] == [401] * len(PATHS)
        assert (status("system-reader"), status("oncall-Reader")) == (200, 200)
        assert (status("tenant-reader"), status("system-other"), status("expired")) == (
            403,
            403,
            401,
        )
        assert site.get("", headers=basic("me", "system-reader")).status == 200
        assert site.get("", headers=basic("me", "wörd\n")).status == 401
        claimed = {"X-Roles": "reader", "X-Identity-Status": "Confirmed"}
        assert site.get("", headers={**claimed, "X-Auth-Token": "system-other"}).status == 403
        assert json.loads(site.get("").body)["error"]["code"] == 401


def write_certificate(path):
    """A new key with its certificate. Returns what a client needs to trust it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now()
    name = x509.Name.from_rfc4514_string("CN=billet")
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK))])
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    public = builder.add_extension(addresses, False).sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(public + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=public.decode())
    return context


def test_tls_outlasts_silent_and_plain_clients_and_is_renewed(cloud, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("scheduler.common.http_server._CLIENT_TIMEOUT_SECONDS", 3600)
    pem = tmp_path / "web.pem"
    with serving(cloud, tls=write_certificate(pem), ssl_cert_file=str(pem)) as site:
        assert site.url.startswith("https://")
        address = LOOPBACK, urlsplit(site.url).port
        silent = [socket.create_connection(address) for _ in range(2 * WORKERS)]
        with pytest.raises((OSError, http.client.HTTPException)):
            Site(site.url).get("")
        assert site.get("").status == 200
        for client in silent:
            client.close()

        renewed = Site(site.url, write_certificate(pem))
        with pytest.raises(ssl.SSLCertVerificationError):
            renewed.get("")
        site.service.reset()
        assert renewed.get("").status == 200
    assert "Traceback" not in caplog.text
