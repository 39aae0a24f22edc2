"""What ``billet option list`` shows, and the faults of the files that options come from."""

from collections.abc import Mapping, Sequence
from typing import Any

from oslo_config import cfg

from scheduler.common.conf_slips import SCHEDULER, own_options
from scheduler.common.faults import HealthCheck
from scheduler.manager.profiles import ProfileSource
from scheduler.model.journal import Document
from scheduler.model.passwords import without_passwords

_SLIPS_SHOWN = 5
# These libraries' options say where the broker and the ledger are.
_OTHERS = {("DEFAULT", "transport_url"), ("database", "connection")}


class OptionReview:
    def __init__(self, conf: cfg.ConfigOpts, profiles: ProfileSource) -> None:
        # These are as of the last time that the configuration was read.
        self.slips: Sequence[str] = ()
        self.broken: str | None = None
        self._conf = conf
        self._profiles = profiles

    def report_faults(self, check: HealthCheck) -> None:
        """The log has each of these already, from whatever found it."""
        kept = "The last good options are in force."
        faults = {
            "configuration": (self.broken, f"{kept} Mend the file, and send SIGHUP."),
            "overrides": (self._profiles.problem, f"{kept} Mend the file."),
        }
        for place in range(_SLIPS_SHOWN):
            slip = self.slips[place] if place < len(self.slips) else None
            faults[f"slip {place}"] = slip and slip.rstrip("?"), "Mend it, and restart."
        for subject, (problem, cure) in faults.items():
            if problem:
                check.fail(problem, cure, subject, log=False)
            else:
                check.clear(subject)

    def in_force(self) -> list[Document]:
        """Billet's own options that this scheduler reads, and those of each further profile."""
        conf, profile, rows = self._conf, self._profiles.profile, []
        own = own_options(SCHEDULER)
        # There is no public way to list options with their definitions.
        for info, group in list(conf._all_opt_infos()):
            section, opt = group.name if group else "DEFAULT", info["opt"]
            if opt.dest not in own.get(section, ()) and (section, opt.dest) not in _OTHERS:
                continue
            value = (conf[section] if group else conf)[opt.dest]
            source = _source(conf, opt.dest, group.name if group else None)
            if section == "filter_scheduler":
                value = profile.options[opt.dest]
                if opt.dest in self._profiles.overrides:
                    source = conf.scheduler_json_config_location
            if opt.secret and value and (section, opt.dest) not in _OTHERS:
                value = "***"
            rows.append(_row(section, opt.dest, value, source))
        for name, other in profile.named.items():
            differing = ((k, v) for k, v in other.options.items() if v != profile.options.get(k))
            rows += [_row(f"profile {name}", key, value, "nova.conf") for key, value in differing]
        return sorted(rows, key=lambda row: (row["section"], row["name"]))


def _source(conf: cfg.ConfigOpts, name: str, group: str | None) -> str:
    found = conf.get_location(name, group)
    if found is None or found.location is cfg.Locations.opt_default:
        return "default"
    if found.location is cfg.Locations.user:
        return str(found.detail)
    outside = {cfg.Locations.environment: "environment", cfg.Locations.command_line: "command line"}
    return outside.get(found.location, "derived")


def _row(section: str, name: str, value: object, source: str) -> Document:
    return {"section": section, "name": name, "value": _plain(value), "source": source}


def _plain(value: Any) -> Any:
    """A value as JSON can carry it, with no password in it."""
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if value is None or isinstance(value, int | float):
        return value
    return without_passwords(str(value))
