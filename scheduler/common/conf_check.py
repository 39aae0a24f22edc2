"""Finds bad option values at once. Left alone, oslo.config raises when one is first used."""

import re
from collections.abc import Sequence

from oslo_config import cfg

from scheduler.model.errors import BadInput
from scheduler.model.passwords import without_passwords
from scheduler.model.text import printable

# oslo.config ends a syntax error with the line itself, which may hold a password.
_QUOTED_LINE = re.compile(r"(Failed to parse .*? at .*?:\d+, .*?): ['\"].*", re.DOTALL)


def safe_message(error: BaseException) -> str:
    """An error as one line, with no password from a URL or a configuration file in it."""
    text = _QUOTED_LINE.sub(r"\1", str(error) or type(error).__name__)
    return printable(without_passwords(text))


def check(conf: cfg.ConfigOpts) -> None:
    """Raise ``BadInput`` for the first registered option that is missing or has a bad value."""
    # There is no public way to list options with their definitions.
    for info, group in list(conf._all_opt_infos()):
        opt = info["opt"]
        name = f"[{group.name if group else 'DEFAULT'}] {opt.dest}"
        try:
            value = (conf[group.name] if group else conf)[opt.dest]
        except (cfg.NoSuchOptError, cfg.TemplateSubstitutionError, RecursionError):
            raise BadInput(f"{name}: $ must name another option; write $$ for a plain $") from None
        except (cfg.Error, ValueError) as error:
            if opt.secret:
                raise BadInput(f"{name} is not valid") from None
            reason = str(error).partition(" is not valid: ")[2] or str(error)
            raise BadInput(f"{name} is not valid: {reason}") from None
        if opt.required and value is None:
            raise BadInput(f"{name} must be set")


def check_files(conf: cfg.ConfigOpts, argv: Sequence[str]) -> None:
    """Check what the files say now against ``conf``'s options, and leave ``conf`` as it is."""
    trial = cfg.ConfigOpts()
    builtin = cfg.ConfigOpts()
    builtin([], default_config_files=[], default_config_dirs=[])
    for info, group in list(conf._all_opt_infos()):
        if group or info["opt"].dest not in builtin:
            trial.register_opt(info["opt"], group.name if group else None, cli=info["cli"])
            if "default" in info:  # A required option may have its value from nova.conf.
                trial.set_default(info["opt"].dest, info["default"], group.name if group else None)
    try:
        trial(list(argv), project=conf.project, prog=conf.prog)
    except (cfg.Error, OSError, UnicodeError) as error:
        raise BadInput(str(error)) from None
    except SystemExit:
        raise BadInput("an option is not valid; see standard error") from None
    check(trial)
