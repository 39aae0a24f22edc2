"""For tools that look for setup.py, such as DevStack. The metadata is in pyproject.toml."""

import setuptools

setuptools.setup()
