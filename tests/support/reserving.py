"""Short ways to make reservations on a simulated scheduler, and to look at their slots."""

from tests.support.simulated import Simulated


class Reserving(Simulated):
    def reserve(self, *items, name="r", project_id="team", **rest):
        request = {"items": list(items)}
        return self.set_reservation(name=name, request=request, project_id=project_id, **rest)

    def slots(self, name="r"):
        """Each slot's host and consumer."""
        (reservation,) = self.get_reservations(name=name)
        return {slot["name"]: (slot["host"], slot["consumer"]) for slot in reservation["slots"]}

    def users(self):
        return [consumer for _, consumer in self.slots().values()]

    def hosts(self):
        return sorted(host for host, _ in self.slots().values())

    def report_often(self, report):
        """Report for long enough that claims settle, and that silent hosts go down."""
        for _ in range(8):
            self.wait(10)
            report()


def ours(item):
    return item | {"project_id": "team"}


def theirs(item):
    return item | {"project_id": "other"}
