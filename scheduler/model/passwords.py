"""Hiding passwords in messages.

A password is found by its position, never by its value. Replacing each occurrence of a password
would garble the words that contain it, and so give it away.
"""

import re

# What stands between a URL's scheme and its last @ is credentials, with these exceptions.
_CREDENTIALS = re.compile(
    r"""
    (?<=://)
    (?!USER:PASSWORD@)          # the manual's example
    (?![^\s:@/]*/[^\s:]*(\s|$)) # a host with no port, and a path
    (?!(?:(?<=http://)|(?<=https://)) (?:[\w.-]+|\[[\w:.]+\]) (?::\d+)? /)  # a web address
    (?:
        \S*@
      | [\w.%-]*: (?!\d+(?:[/,:;)'"\s]|$)) [^@\n]*@ (?:\S*@)?  # a password with spaces in it
    )
    """,
    re.VERBOSE,
)
_PARAMETER = re.compile(r"""(?i)(passw(?:or)?d=)('(?:\\.|[^'\\])*'|"[^"]*"|[^\s&]+)""")


def without_passwords(text: str) -> str:
    """The text with the credentials in its URLs, and its password parameters, masked."""
    return _CREDENTIALS.sub("***@", _PARAMETER.sub(_masked_parameter, text))


def _masked_parameter(match: re.Match[str]) -> str:
    # This may be the middle of a URL's password, which is recognised only by the @ that ends it.
    in_credentials = re.search(r"://[^/\s]*$", match.string[: match.start()]) and "@" in match[2]
    return match[0] if in_credentials else f"{match[1]}***"
