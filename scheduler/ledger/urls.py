"""Reading ``[database] connection``, and saying what is wrong with it."""

import re

import sqlalchemy as sa

from scheduler.ledger.backends import DatabaseBackend, MySQL, PostgreSQL, SQLite, Timeouts
from scheduler.model.errors import BadInput

# A second @ is in order only in the value of a parameter.
_SECOND_AT = re.compile(r"[^@]*@[^?]*(\?[^=]*)?@")
_SCHEMES: dict[str, type[DatabaseBackend]] = {
    "sqlite": SQLite,
    "sqlite+pysqlite": SQLite,
    "mysql": MySQL,
    "mysql+pymysql": MySQL,
    "mariadb": MySQL,
    "mariadb+pymysql": MySQL,
    "postgresql": PostgreSQL,
    "postgresql+psycopg2": PostgreSQL,
}


def backend_for(
    text: str | sa.URL, timeouts: Timeouts, option: str = "[database] connection"
) -> DatabaseBackend:
    """The backend for the URL in ``option``. Errors never repeat the URL."""
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise BadInput(
            f"{option} is not a URL such as mysql+pymysql://USER:PASSWORD@HOST/DATABASE."
        ) from None
    kind = _SCHEMES.get(url.drivername)
    if kind is None:
        raise BadInput(
            f"{option} must start with sqlite://, mysql+pymysql:// or postgresql+psycopg2://."
        )
    if kind is SQLite:
        if url.database in (None, "", ":memory:") or url.host or url.username or url.password:
            raise BadInput(f"{option} must name a file, as in sqlite:////var/lib/billet/ledger.db.")
    elif text is not url and _SECOND_AT.match(str(text)):
        # The rest of the password would be taken for the host, and shown in errors.
        raise BadInput(f"{option} has more than one @. Write it as %40 in a name or password.")
    elif not url.database:
        raise BadInput(f"{option} names no database after the host.")
    try:
        return kind(url, timeouts)
    except ImportError as error:
        extra = kind.driver.partition("+")[0]
        raise BadInput(f"{option} needs {error.name}: install billet-scheduler[{extra}].") from None
    except (sa.exc.ArgumentError, ValueError, TypeError):
        raise BadInput(f"{option} has a parameter whose value is not valid.") from None
