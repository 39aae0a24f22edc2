"""Reading what a shadow has recorded."""

import datetime


class ShadowRecords:
    """The requests that a service's shadow records from now on. ``wait`` is a ``wait_until``."""

    def __init__(self, client, service, wait):
        self._client, self._service, self._wait = client, service, wait
        self.since = datetime.datetime.now(datetime.timezone.utc).isoformat()

    def report(self):
        return self._client.get_shadow_report(since=self.since, service=self._service, limit=100)

    def wait_for(self, count):
        """The report, once it has at least so many requests."""

        def complete():
            report = self.report()
            return report["requests"] >= count and report

        return self._wait(complete, f"{count} shadowed requests")

    def outcomes(self, count):
        """How many of exactly ``count`` requests had each outcome, and the findings."""
        report = self.wait_for(count)
        assert report["requests"] == count, report
        return {name: n for name, n in report["counts"].items() if n}, report["findings"]
