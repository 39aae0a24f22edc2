"""Placement in memory, and an adapter that stands where keystoneauth's would.

It has flat providers, and the requests that Billet makes of them. Any other request raises
``NotImplementedError``. Whatever it learns must also go into ``placement_contract``, whose tests
run on both this and the real service.
"""

import dataclasses
import json
import re
import threading
from collections import Counter
from http import HTTPStatus
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

import os_resource_classes
import os_traits
import requests
from keystoneauth1.exceptions import ConnectTimeout

from tests.support.placement_admin import PlacementAdmin
from tests.support.request_hooks import Lost, RequestHooks

CONCURRENT_UPDATE = "placement.concurrent_update"
_INVENTORY_DEFAULTS = {
    "reserved": 0,
    "min_unit": 1,
    "max_unit": 2**31 - 1,
    "step_size": 1,
    "allocation_ratio": 1.0,
}
_PROVIDER = "/resource_providers/([^/]+)"
_ROUTES = {
    "GET /resource_providers": "_list_providers",
    "POST /resource_providers": "_create_provider",
    f"GET {_PROVIDER}": "_show_provider",
    f"DELETE {_PROVIDER}": "_delete_provider",
    f"GET {_PROVIDER}/(inventories|traits|aggregates|usages|allocations)": "_read_part",
    f"PUT {_PROVIDER}/(inventories|traits|aggregates)": "_write_part",
    "GET /traits": "_list_traits",
    "PUT /(traits|resource_classes)/([^/]+)": "_create_name",
    "GET /allocations/([^/]+)": "_show_allocations",
    "PUT /allocations/([^/]+)": "_put_allocations",
    "DELETE /allocations/([^/]+)": "_delete_allocations",
    "POST /allocations": "_post_allocations",
    "POST /reshaper": "_reshape",
}


class ApiError(Exception):
    """An error answer. A hook may raise one, to have it sent in place of Placement's answer."""

    def __init__(self, status, detail, code="placement.undefined_code"):
        super().__init__(detail)
        self.status, self.detail, self.code = status, detail, code

    def response(self):
        detail = f"{HTTPStatus(self.status).description}.\n\n {self.detail}  "
        error = {"status": self.status, "detail": detail, "code": self.code}
        return _response(self.status, {"errors": [error]})


@dataclasses.dataclass
class _Provider:
    name: str
    parent: str | None = None
    generation: int = 0
    inventories: dict = dataclasses.field(default_factory=dict)
    traits: list = dataclasses.field(default_factory=list)
    aggregates: list = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class _Consumer:
    generation: int = 0
    allocations: dict = dataclasses.field(default_factory=dict)
    owner: dict = dataclasses.field(default_factory=dict)  # its project, user and type


class FakePlacement(PlacementAdmin):
    """It has the methods of ``tests.openstack.peers.Placement``. Requests are served one by one."""

    def __init__(self):
        self._lock = threading.Lock()
        self.is_before_2025_2 = False
        self._providers = {}
        self._consumers = {}
        self._names = {
            "traits": set(os_traits.get_traits()),
            "resource_classes": set(os_resource_classes.STANDARDS),
        }

    def send(self, method, path, body=None):
        """The response, whatever its status."""
        url = urlsplit(path)
        given = dict(parse_qsl(url.query)) if body is None else json.loads(json.dumps(body))
        for pattern, handler in _ROUTES.items():
            if match := re.fullmatch(pattern, f"{method} {url.path}"):
                try:
                    with self._lock:
                        result = getattr(self, handler)(given, *match.groups())
                        return _response(204 if result is None else 200, result)
                except ApiError as error:
                    return error.response()
        raise NotImplementedError(f"{method} {path}")

    def call(self, method, path, body=None):
        """The JSON of a request that must succeed."""
        response = self.send(method, path, body)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def get(self, path):
        return self.call("GET", path)

    def _list_providers(self, query):
        found = set(self._providers)
        for key, value in query.items():
            found &= self._matching(key, value)
        listed = [self._show_provider({}, uuid) for uuid in self._providers if uuid in found]
        return {"resource_providers": listed}

    def _matching(self, key, value):
        providers = self._providers.items()
        if key == "uuid":
            return {value}
        if key == "member_of":
            aggregates = set(value.removeprefix("in:").split(","))
            return {uuid for uuid, one in providers if aggregates.intersection(one.aggregates)}
        if key == "required":
            required = {trait for trait in value.split(",") if not trait.startswith("!")}
            forbidden = {trait[1:] for trait in value.split(",") if trait.startswith("!")}
            self._check_names("traits", required | forbidden)
            return {
                uuid
                for uuid, one in providers
                if required.issubset(one.traits) and forbidden.isdisjoint(one.traits)
            }
        if key == "resources":
            amounts = dict(entry.split(":") for entry in value.split(","))
            self._check_names("resource_classes", amounts)
            return {
                uuid
                for uuid in self._providers
                if all(self._has_room(uuid, name, int(amount)) for name, amount in amounts.items())
            }
        raise NotImplementedError(f"the filter {key}")

    def _has_room(self, uuid, name, amount):
        inventory = self._providers[uuid].inventories.get(name)
        used = self._usages(self._consumers)[uuid, name]
        return _allows(inventory, amount) and used + amount <= _capacity(inventory)

    def _create_provider(self, body):
        if body.keys() - {"uuid", "name", "parent_provider_uuid"}:
            raise NotImplementedError(f"a provider with {sorted(body)}")
        uuid, name = body.get("uuid") or str(uuid4()), body["name"]
        if uuid in self._providers or any(one.name == name for one in self._providers.values()):
            raise ApiError(409, f"{name} exists", "placement.duplicate_name")
        self._providers[uuid] = _Provider(name, body.get("parent_provider_uuid"))
        return self._show_provider({}, uuid)

    def _show_provider(self, query, uuid):
        provider = self._provider(uuid)
        root = uuid
        while self._providers[root].parent:
            root = self._providers[root].parent
        tree = {"parent_provider_uuid": provider.parent, "root_provider_uuid": root}
        return {"uuid": uuid, "name": provider.name, "generation": provider.generation, **tree}

    def _delete_provider(self, query, uuid):
        self._provider(uuid)
        if any(uuid in consumer.allocations for consumer in self._consumers.values()):
            raise ApiError(409, f"{uuid} has allocations", "placement.resource_provider.inuse")
        del self._providers[uuid]

    def _provider(self, uuid, status=404):
        if uuid not in self._providers:
            raise ApiError(status, f"there is no provider {uuid}")
        return self._providers[uuid]

    def _read_part(self, query, uuid, part):
        provider = self._provider(uuid)
        if part == "usages":
            usages = self._usages(self._consumers)
            value = {name: usages[uuid, name] for name in provider.inventories}
        elif part == "allocations":
            value = {
                name: {"resources": one.allocations[uuid], "consumer_generation": one.generation}
                for name, one in self._consumers.items()
                if uuid in one.allocations
            }
        else:
            value = getattr(provider, part)
        return {part: value, "resource_provider_generation": provider.generation}

    def _write_part(self, body, uuid, part):
        provider = self._provider(uuid)
        _check_generation(provider.generation, body["resource_provider_generation"])
        value = body[part]
        if part == "inventories":
            value = self._checked_inventories(uuid, value)
        elif part == "traits":
            self._check_names("traits", value)
        if part != "traits" or set(value) != set(provider.traits):
            provider.generation += 1
        setattr(provider, part, value)
        return self._read_part({}, uuid, part)

    def _checked_inventories(self, uuid, given):
        self._check_names("resource_classes", given)
        inventories = {name: _INVENTORY_DEFAULTS | entry for name, entry in given.items()}
        if any(entry["reserved"] > entry["total"] for entry in inventories.values()):
            raise ApiError(400, f"{uuid} would reserve more than its total")
        for provider, name in self._usages(self._consumers):
            if provider == uuid and name not in inventories:
                raise ApiError(409, f"{name} is in use on {uuid}", "placement.inventory.inuse")
        return inventories

    def _list_traits(self, query):
        if query:
            raise NotImplementedError(f"the filters {sorted(query)}")
        return {"traits": sorted(self._names["traits"])}

    def _create_name(self, query, collection, name):
        if not re.fullmatch("CUSTOM_[A-Z0-9_]+", name):
            raise ApiError(400, f"{name} is not a custom name")
        self._names[collection].add(name)

    def _check_names(self, collection, names):
        if unknown := set(names) - self._names[collection]:
            raise ApiError(400, f"there are no such {collection}: {sorted(unknown)}")

    def _show_allocations(self, query, uuid):
        consumer = self._consumers.get(uuid)
        if consumer is None or not consumer.allocations:
            return {"allocations": {}}
        allocations = {
            provider: {"resources": amounts, "generation": self._providers[provider].generation}
            for provider, amounts in consumer.allocations.items()
        }
        return {
            "allocations": allocations,
            "consumer_generation": consumer.generation,
            **consumer.owner,
        }

    def _delete_allocations(self, query, uuid):
        """Unlike a write of no allocations, this raises no provider's generation."""
        if not self._show_allocations({}, uuid)["allocations"]:
            raise ApiError(404, f"{uuid} has no allocations")
        del self._consumers[uuid]

    def _put_allocations(self, body, uuid):
        self._post_allocations({uuid: body})

    def _post_allocations(self, bodies):
        for uuid, body in bodies.items():
            if not (body.get("project_id") and body.get("user_id")):
                raise ApiError(400, "an allocation needs a project and a user")
            current = self._consumers[uuid].generation if uuid in self._consumers else None
            _check_generation(current, body["consumer_generation"], "consumer")
        written = {uuid: self._after_write(uuid, body) for uuid, body in bodies.items()}
        named = {provider for consumer in written.values() for provider in consumer.allocations}
        if missing := named - self._providers.keys():
            # Placement has created the new consumers by now, and does not remove them.
            self._consumers = {uuid: _Consumer() for uuid in bodies} | self._consumers
            raise ApiError(400, f"there is no provider {min(missing)}")
        self._check_capacity(written.values(), self._consumers | written)
        self._store(written)

    def _store(self, written):
        after = self._consumers | written
        touched = set()
        for uuid, consumer in written.items():
            had = self._consumers.get(uuid, _Consumer()).allocations
            touched.update(consumer.allocations or had)
            if had and not consumer.allocations:
                del after[uuid]
            elif not consumer.allocations:
                after[uuid] = self._consumers.get(uuid, _Consumer())
        for provider in touched:
            self._providers[provider].generation += 1
        self._consumers = after

    def _after_write(self, uuid, body):
        generation = self._consumers.get(uuid, _Consumer()).generation + 1
        allocations = {key: entry["resources"] for key, entry in body["allocations"].items()}
        keys = ("project_id", "user_id", "consumer_type")
        owner = {key: body.get(key, "unknown") for key in keys}
        return _Consumer(generation, allocations, owner)

    def _check_capacity(self, written, after):
        """From 2025.2, a provider that is over its capacity takes a write that uses no more."""
        used = self._usages({} if self.is_before_2025_2 else self._consumers)
        would_use = self._usages(after)
        for consumer in written:
            for uuid, amounts in consumer.allocations.items():
                self._check_names("resource_classes", amounts)
                for name, amount in amounts.items():
                    inventory = self._providers[uuid].inventories.get(name)
                    if not _allows(inventory, amount):
                        raise ApiError(409, f"{uuid} has no inventory for {amount} {name}")
                    if would_use[uuid, name] > max(_capacity(inventory), used[uuid, name]):
                        raise ApiError(409, f"{uuid} has too little {name}")

    def _reshape(self, body):
        shapes = {}
        for uuid, entry in body["inventories"].items():
            provider = self._provider(uuid, status=400)
            _check_generation(provider.generation, entry["resource_provider_generation"])
            inventories = self._checked_inventories(uuid, entry["inventories"])
            generation = provider.generation + 2  # Placement writes the inventories twice.
            shapes[uuid] = dataclasses.replace(
                provider, inventories=inventories, generation=generation
            )
        before = self._providers
        self._providers = before | shapes
        try:
            self._post_allocations(body["allocations"])
        except ApiError:
            self._providers = before
            raise

    @staticmethod
    def _usages(consumers):
        """The amounts in use, by provider and class."""
        usages = Counter()
        for consumer in consumers.values():
            for uuid, amounts in consumer.allocations.items():
                usages.update({(uuid, name): amount for name, amount in amounts.items()})
        return usages


class FakeAdapter(RequestHooks):
    """What ``scheduler.rest.auth.adapter`` returns, for a ``FakePlacement``.

    A request that a hook loses times out at once. If an ``after`` hook loses it, it took effect.
    """

    def __init__(self, placement):
        super().__init__()
        self._placement = placement

    def request(self, path, method, json=None, **options):
        self.requests.append((method, path))
        try:
            self.before(method, path)
            response = self._placement.send(method, path, json)
            self.after(method, path)
        except Lost:
            raise ConnectTimeout(f"Request to {path} timed out") from None
        except ApiError as error:
            return error.response()
        return response


def _allows(inventory, amount):
    if inventory is None or amount % inventory["step_size"]:
        return False
    return inventory["min_unit"] <= amount <= inventory["max_unit"]


def _capacity(inventory):
    return (inventory["total"] - inventory["reserved"]) * inventory["allocation_ratio"]


def _check_generation(current, given, whose="resource provider"):
    if given != current:
        raise ApiError(409, f"the {whose} generation is {current}, not {given}", CONCURRENT_UPDATE)


def _response(status, body):
    response = requests.Response()
    response.status_code = status
    response._content = b"" if body is None else json.dumps(body).encode()
    return response


def answer(status, detail="refused", code="placement.undefined_code"):
    """An action for a hook, which has the request answered with this error."""

    def action(*request):
        raise ApiError(status, detail, code)

    return action
