"""Real Keystone and Glance, from the environment that has Tempest."""

import base64
import os
import secrets
from pathlib import Path

import requests

from tests.support.openstack.peers import Api, run_peer, write_ini, wsgi_process
from tests.support.processes import PATIENCE

VENV = Path(os.environ.get("BILLET_TEMPEST") or Path(__file__).parents[3] / ".venv-tempest")
REGION = "RegionOne"
PASSWORD = "Not-for-the-logs-1"
LOCKOUT = 5  # Keystone locks a user after this many refused sign-ins in a row.


class Keystone(Api):
    """Once it has started, ``headers`` are the admin's."""

    def __init__(self, directory, database):
        super().__init__(directory)
        self.headers = {}
        self._projects = {}
        keys = {"key_repository": self.directory / "keys"}
        keys["key_repository"].mkdir(mode=0o700)
        for name in "01":
            key = base64.urlsafe_b64encode(secrets.token_bytes(32))
            (keys["key_repository"] / name).write_bytes(key)
        sections = {
            "database": {"connection": database},
            "identity": {"password_hash_rounds": 4},
            "cache": {"backend": "oslo_cache.dict"},
            "security_compliance": {"lockout_failure_attempts": LOCKOUT},
            **dict.fromkeys(("fernet_tokens", "fernet_receipts", "credential"), keys),
        }
        self._conf = write_ini(self.directory / "keystone.conf", sections)
        env = {"OS_KEYSTONE_CONFIG_DIR": self.directory}
        self.process = wsgi_process(
            "keystone", "keystone.wsgi.api", self.port, self.directory, env, VENV
        )

    def start(self):
        url = f"{self.url}/v3"
        bootstrap = ["bootstrap", "--bootstrap-password", PASSWORD, "--bootstrap-region-id", REGION]
        bootstrap += ["--bootstrap-public-url", url, "--bootstrap-internal-url", url]
        for arguments in (["db_sync"], bootstrap):
            command = ["keystone-manage", "--config-file", self._conf, *arguments]
            run_peer("keystone-manage", command, self.directory, venv=VENV)
        return super().start()

    def wait(self):
        super().wait()
        self.headers = {"X-Auth-Token": self.token("admin", "admin")}
        return self

    def token(self, user, project, password=PASSWORD):
        """A token, or None if the sign-in is refused."""
        default = {"domain": {"id": "default"}}
        who = {"user": {"name": user, "password": password, **default}}
        identity = {"methods": ["password"], "password": who}
        scope = {"project": {"name": project, **default}} if project else {"system": {"all": True}}
        body = {"auth": {"identity": identity, "scope": scope}}
        response = requests.post(f"{self.url}/v3/auth/tokens", json=body, timeout=PATIENCE)
        return response.headers.get("X-Subject-Token")

    def credentials(self, user, project="service"):
        """keystoneauth's options for a user."""
        scope = {"project_name": project, "project_domain_name": "Default"}
        return {
            "auth_type": "password",
            "auth_url": f"{self.url}/v3",
            "username": user,
            "password": PASSWORD,
            "user_domain_name": "Default",
            **(scope if project else {"system_scope": "all"}),
        }

    def add_user(self, name, project, *roles):
        """Make a user with roles in a project, or in the system for None. Returns its id."""
        user = self._create("user", name=name, password=PASSWORD)
        if project and project not in self._projects:
            self._projects[project] = self._create("project", name=project, domain_id="default")
        where = f"projects/{self._projects[project]}" if project else "system"
        for role in roles:
            known = self.get(f"/v3/roles?name={role}")["roles"]
            role_id = known[0]["id"] if known else self._create("role", name=role)
            self.call("PUT", f"/v3/{where}/users/{user}/roles/{role_id}")
        return user

    def set_password(self, user, password):
        self.call("PATCH", f"/v3/users/{user}", {"user": {"password": password}})

    def add_service(self, service_type, name, url):
        service = self._create("service", type=service_type, name=name)
        for interface in ("public", "internal"):
            where = {"interface": interface, "url": url, "region_id": REGION}
            self._create("endpoint", service_id=service, **where)

    def sign_ins(self, status):
        return self.process.log().count(f'"POST /v3/auth/tokens HTTP/1.1" {status}')

    def _create(self, kind, **fields):
        return self.call("POST", f"/v3/{kind}s", {kind: fields})[kind]["id"]


class Glance(Api):
    def __init__(self, directory, database, authtoken):
        super().__init__(directory)
        self.headers = {}
        paste = VENV / "etc/glance/glance-api-paste.ini"
        sections = {
            "DEFAULT": {"enabled_backends": "file:file"},
            "database": {"connection": database},
            "paste_deploy": {"flavor": "keystone", "config_file": paste},
            "glance_store": {"default_backend": "file"},
            "file": {"filesystem_store_datadir": self.directory / "images"},
            "keystone_authtoken": authtoken,
            "oslo_concurrency": {"lock_path": self.directory},
        }
        self._conf = write_ini(self.directory / "glance-api.conf", sections)
        env = {"OS_GLANCE_CONFIG_DIR": self.directory}
        self.process = wsgi_process(
            "glance", "glance.wsgi.api", self.port, self.directory, env, VENV
        )

    def start(self):
        command = ["glance-manage", "--config-file", self._conf, "db_sync"]
        run_peer("glance-manage", command, self.directory, venv=VENV)
        return super().start()

    def image(self, token=None, **fields):
        """Upload an image, which is public unless ``fields`` say otherwise. Returns its id."""
        headers = {"X-Auth-Token": token} if token else self.headers
        body = {"name": "image", "disk_format": "raw", "container_format": "bare"}
        body |= {"visibility": "public", **fields}
        image = self.call("POST", "/v2/images", body, headers)["id"]
        requests.put(
            f"{self.url}/v2/images/{image}/file",
            data=bytes(4096),
            headers={**headers, "Content-Type": "application/octet-stream"},
            timeout=PATIENCE,
        ).raise_for_status()
        return image
