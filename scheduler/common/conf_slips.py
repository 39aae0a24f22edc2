"""Finds Billet's options that are misspelt or in the wrong section. oslo.config ignores them.

One file serves several programs, their libraries and their plug-ins, so a key that this program
does not know is no slip in itself. It is one if it is, or is very like, one of Billet's own.
"""

import contextlib
import difflib
import functools
import glob
import importlib.metadata
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set

from oslo_config import cfg

from scheduler.common.conf import COMMON_OPTS
from scheduler.model.text import printable, quoted

SCHEDULER = "billet-scheduler"

_Names = Mapping[str, Set[str]]  # The options of each section.
_LIKENESS = 0.85
# Anyone may have an option of these names, so finding one in another section says nothing.
_COMMON_WORDS = {
    *("enabled", "host", "timeout", "source", "scheduler", "cluster", "bind_host", "bind_port"),
    *("transport_url", "control_exchange"),
}


def find(conf: cfg.ConfigOpts, program: str) -> list[str]:
    """A sentence on each slip in the files, as they are now. It never has an option's value."""
    registered: dict[str, set[str]] = defaultdict(set)
    # There is no public way to list options with their definitions.
    for info, group in list(conf._all_opt_infos()):
        _note(registered, group.name if group else None, info["opt"])
    found, own = [], own_options(program)
    for path, section, key in _written(conf):
        if key in registered.get(section, ()) or key in own.get(section, ()):
            continue
        if advice := _advice(section, key, own, registered):
            found.append(printable(f"{path}: [{section}] {quoted(key)} is ignored: {advice}"))
    return list(dict.fromkeys(found))


@functools.cache
def own_options(program: str) -> _Names:
    """A program's own options. The scheduler knows every program's; an agent stays small."""
    found: dict[str, set[str]] = defaultdict(set)
    for opt in COMMON_OPTS:
        _note(found, None, opt)
    wanted = "billet." + program.removeprefix("billet-").replace("-", "_")
    prefix = "billet." if program == SCHEDULER else wanted
    for entry in importlib.metadata.entry_points(group="oslo.config.opts"):
        # No daemon reads the options of Cinder's driver, or those of its check.
        if entry.name.startswith(prefix) and not entry.name.startswith("billet.cinder"):
            with contextlib.suppress(ImportError):  # Its program needs an extra that is absent.
                for group, options in entry.load()():
                    for opt in options:
                        _note(found, getattr(group, "name", group), opt)
    return dict(found)


def _note(names: dict[str, set[str]], group: str | None, opt: cfg.Opt) -> None:
    section = _normalised(group or "DEFAULT")
    names[section].add(opt.dest)
    for old in opt.deprecated_opts:
        names[_normalised(old.group or section)].add((old.name or opt.dest).replace("-", "_"))


def _normalised(section: str) -> str:
    return section if section == "DEFAULT" else section.lower()


def _written(conf: cfg.ConfigOpts) -> Iterator[tuple[str, str, str]]:
    in_folders = (sorted(glob.glob(os.path.join(each, "*.conf"))) for each in conf.config_dirs)
    for path in [*conf.config_file, *(path for paths in in_folders for path in paths)]:
        sections: dict[str, dict[str, list[str]]] = {}
        # Whoever reads the files reports one that is broken.
        with contextlib.suppress(cfg.ParseError, OSError, UnicodeError):
            cfg.ConfigParser(path, sections).parse()
        for section, keys in sections.items():
            yield from ((path, _normalised(section), key) for key in keys)


def _advice(section: str, key: str, own: _Names, registered: _Names) -> str | None:
    if section not in own and section not in registered:
        # The section may be a plug-in's, whose options can have any names.
        sections = {name.lower(): name for name in own}
        meant = _nearest(section, sections.keys())
        if meant and key in own[sections[meant]]:
            return f"did you mean [{sections[meant]}]?"
        return None
    everywhere = {name for names in own.values() for name in names}
    if near := _nearest(key, own.get(section) or everywhere.intersection(registered[section])):
        return f"did you mean {near}?"
    name = _nearest(key, everywhere - _COMMON_WORDS)
    homes = sorted(home for home, names in own.items() if name in names)
    # An option of several sections, such as endpoint_override, is a library's too.
    if len(homes) != 1:
        return None
    return f"it belongs in [{homes[0]}]" if name == key else f"did you mean [{homes[0]}] {name}?"


def _nearest(word: str, known: Set[str]) -> str | None:
    spelt = word.lower().replace("-", "_")
    return next(iter(difflib.get_close_matches(spelt, known, n=1, cutoff=_LIKENESS)), None)
