"""The HTTP service and the command line."""

from importlib.metadata import version

__version__ = version("censel")
