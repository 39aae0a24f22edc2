"""A weigher such as an operator might have written for nova-scheduler."""

from nova.scheduler import weights


class ShortNameWeigher(weights.BaseHostWeigher):
    def _weigh_object(self, host_state, request_spec):
        return -len(host_state.host)
