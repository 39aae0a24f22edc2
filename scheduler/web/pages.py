"""Renders the templates. All that they print is escaped, and no template may turn that off."""

import shlex
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup

from scheduler import summaries
from scheduler.model import history, shadow
from scheduler.model.errors import PUBLIC_MESSAGES
from scheduler.model.text import duration, printable, some
from scheduler.web import words
from scheduler.web.sources import Sources

_UNSET: dict[str, Any] = {"result": None, "error": None, "root": "", "query": {}}


class Templates:
    def __init__(self) -> None:
        self._templates = templates = jinja2.Environment(
            loader=jinja2.PackageLoader("scheduler.web"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=_visible,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        templates.filters.update(
            amounts=words.amounts,
            count_of=words.count_of,
            duration=duration,
            number=words.number,
            percent=words.percent,
            seconds_since=words.seconds_since,
            shell=shlex.quote,
            size=words.size,
            some=some,
        )
        templates.globals.update(
            OUTCOMES=history.OUTCOMES,
            PUBLIC_MESSAGES=PUBLIC_MESSAGES,
            shadow=shadow,
            summaries=summaries,
            url=url,
            words=words,
        )
        for name in templates.list_templates():  # Compiled now, they cost no visitor any time.
            templates.get_template(name)

    def render(self, name: str, sources: Sources, **context: Any) -> str:
        shared = {"page": name, "fleet": sources.latest, "failure": sources.failure}
        return self._templates.get_template(f"{name}.html").render(_UNSET | shared | context)


def url(path: str, /, **query: object) -> str:
    """A relative address. A parameter that is None is left out."""
    given = {name: value for name, value in query.items() if value is not None}
    encoded = urlencode(given, quote_via=quote, errors="backslashreplace")
    path = "./" if path == "fleet" else path
    return f"{path}?{encoded}" if encoded else path


def _visible(value: object) -> object:
    """Spell out control characters, with which one name could pass for another."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\u00a0".join(map(printable, value.split("\u00a0")))
    return "" if value is None else value
