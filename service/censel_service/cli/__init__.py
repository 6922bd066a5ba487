"""The `censel` command. Each subcommand's module is imported only when it is run."""

import sys
from importlib import import_module

from censel_service.cli.arguments import build_parser


def main() -> None:
    arguments = build_parser().parse_args()
    try:
        import_module(f"{__name__}.{arguments.module}").run(arguments)
    except OSError as error:
        sys.exit(f"censel: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
