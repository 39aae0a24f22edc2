"""What a test does in Placement behind Billet's back, whether Placement is real or in memory."""

from uuid import uuid4

from tests.support.processes import wait_until


class PlacementAdmin:
    """A mixin for a class that has ``send``, ``call`` and ``get``."""

    def providers(self, query=""):
        """Provider UUIDs by name."""
        found = self.get(f"/resource_providers?{query}")["resource_providers"]
        return {provider["name"]: provider["uuid"] for provider in found}

    def allocations(self, consumer):
        """What a consumer holds, as ``{provider: {class: amount}}``."""
        held = self.get(f"/allocations/{consumer}")["allocations"]
        return {provider: entry["resources"] for provider, entry in held.items()}

    def read(self, provider, part):
        """A provider's inventories, traits, aggregates, usages or allocations."""
        return self.get(f"/resource_providers/{provider}/{part}")[part]

    def write(self, provider, part, value):
        """Replace a provider's inventories, traits or aggregates, as another service would."""
        path = f"/resource_providers/{provider}/{part}"
        collection = {"traits": "traits", "inventories": "resource_classes"}.get(part)
        if collection:
            for name in value:
                if name.startswith("CUSTOM_"):
                    self.call("PUT", f"/{collection}/{name}")

        def attempt():
            generation = self.get(path)["resource_provider_generation"]
            body = {part: value, "resource_provider_generation": generation}
            response = self.send("PUT", path, body)
            assert response.ok or "concurrent_update" in response.text, response.text
            return response.ok

        wait_until(attempt, f"a write to {path}")

    def take(self, provider, resources, consumer=None):
        """Allocate as another service would, and return the consumer."""
        consumer = consumer or str(uuid4())
        body = {
            "allocations": {provider: {"resources": resources}},
            "consumer_generation": None,
            "consumer_type": "INSTANCE",
            "project_id": "another-project",
            "user_id": "another-user",
        }
        self.call("PUT", f"/allocations/{consumer}", body)
        return consumer
