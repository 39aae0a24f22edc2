"""All that differs between releases of Cinder: where its database code is."""

try:
    from cinder.db import models
    from cinder.db.api import main_context_manager
except ImportError:  # Cinder 29 moved them up from this package.
    from cinder.db.sqlalchemy import models
    from cinder.db.sqlalchemy.api import main_context_manager

__all__ = ["main_context_manager", "models"]
