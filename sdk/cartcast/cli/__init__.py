"""The command line. Each command is a thin call of the same-named method or function."""

import sys

from cartcast.cli import commands  # noqa: F401  (registers them)
from cartcast.cli.app import app
from cartcast.cli.printing import fail
from cartcast_core.errors import CartcastError


def main() -> None:
    try:
        app(prog_name="cartcast")
    except CartcastError as error:
        fail(str(error), as_json="--json" in sys.argv)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        fail(f"{place}{error.strerror or error}", as_json="--json" in sys.argv)
