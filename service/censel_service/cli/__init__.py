"""The `censel` command. Each subcommand's module is imported only when it is run."""

import gc
import os
import sys
from importlib import import_module

from censel_service.cli.arguments import build_parser
from censel_service.resources import ONE_THREAD


def main() -> None:
    arguments = build_parser().parse_args()
    os.environ.update(ONE_THREAD)
    try:
        # Imports make many objects that live until exit, and collecting among them takes longer than a fit.
        gc.disable()
        command = import_module(f"{__name__}.{arguments.module}")
        gc.freeze()
        gc.enable()
        command.run(arguments)
    except OSError as error:
        sys.exit(f"censel: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
