"""The command line. Each command is a thin call of the same-named method or function."""

import sys

from cartcast.cli import (  # noqa: F401  (each module registers its commands)
    data,
    evidence,
    insights,
    offers,
    operations,
    scoring,
    serving,
    tags,
    training,
)
from cartcast.cli.app import app, fail
from cartcast_core.errors import CartcastError

# `--help` lists the commands in the order in which a shop comes to need them.
_FIRST = "demo init load check events train score report compare explain serve package tag".split()  # noqa: SIM905
app.registered_commands.sort(
    key=lambda command: [*_FIRST, name := getattr(command.callback, "__name__", "")].index(name)
)


def main() -> None:
    try:
        app(prog_name="cartcast")
    except CartcastError as error:
        fail(str(error), as_json="--json" in sys.argv)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        fail(f"{place}{error.strerror or error}", as_json="--json" in sys.argv)
