"""A simulated scheduler that records its calls, so that a failure can be replayed."""

from scheduler.model.errors import BilletError, NoValidHost
from scheduler.simulate import Simulation


class Scheduler:
    """A simulation whose methods are the RPC's, and which keeps its calls as a scenario."""

    def __init__(self, config=None, ledger=None):
        self.simulation = Simulation(config, ledger)
        self.manager = self.simulation.manager
        self.scenario = {"config": config or {}, "steps": []}

    def __getattr__(self, method):
        return lambda **arguments: self.call(method, arguments)

    def call(self, method, arguments):
        self.scenario["steps"].append({method: arguments})
        return self.manager.call(method, arguments)

    def attempt(self, method, **arguments):
        """The answer, or the error in its place."""
        try:
            return self.call(method, arguments)
        except BilletError as error:
            return error

    def would_place(self, method, **arguments):
        """Each consumer's new host, or the refusal. Nothing is claimed."""
        self.scenario["steps"].append({method: arguments, "expect": "only previewed"})
        try:
            claims = self.manager.preview(method, arguments)
        except NoValidHost as refusal:
            return refusal
        return {consumer: claim.moving_to or claim.host for consumer, claim in claims.items()}

    def report(self, service_name, host, capabilities, **rest):
        arguments = {"service_name": service_name, "host": host, "capabilities": capabilities}
        self.call("update_service_capabilities", {**arguments, **rest})

    def wait(self, seconds):
        self.scenario["steps"].append({"wait": {"seconds": seconds}})
        self.simulation.wait(seconds)

    def close(self):
        self.simulation.ledger.close()
