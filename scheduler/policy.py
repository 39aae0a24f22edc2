"""The public name for the loader of filters and weighers. Its code is in ``manager.profiles``."""

from scheduler.engine.context import Profile
from scheduler.manager.profiles import ProfileSource

__all__ = ["PolicySource"]


class PolicySource(ProfileSource):
    @property
    def policy(self) -> Profile:
        return self.profile
