"""The commands that choose what to call, or print more than its result."""

from functools import partial
from pathlib import Path
from typing import Any

import typer

import cartcast
from cartcast.cli.printing import option_name, rule_lines, show
from cartcast_core.errors import InputError

_FOR_SHOPS = ("since", "models", "dask")


def init(as_json: bool, shop: Path, **given: Any) -> object:
    created = cartcast.init(shop, **given)
    next_step = f"Created {shop}. Next: cartcast load {shop} PATH, or set [source] in shop.toml."
    return {"shop": created.path} if as_json else next_step


def load(_: bool, shop: Path, paths: tuple[Path, ...] = (), **given: Any) -> object:
    given["announce"] = partial(typer.echo, err=True)
    if any((path / "shop.toml").is_file() for path in paths):
        return cartcast.load([shop, *paths], **given)
    return cartcast.Shop(shop).load(*paths, **given)


def train(_: bool, shops: list[Path], **given: Any) -> object:
    return cartcast.train(shops, **given) if shops[1:] else cartcast.Shop(shops[0]).train(**given)


def compare(_: bool, path: Path, **given: Any) -> object:
    for_file = [name for name in given if name not in _FOR_SHOPS]
    if path.is_dir() or not (for_file or path.exists()):
        if for_file:
            raise InputError(f"{option_name(for_file[0])} is for a file, and {path} is a folder.")
        return cartcast.Shop(path).compare(**given)
    if "target" not in given:
        raise InputError(f"Name the column of {path} to predict, with --target COLUMN.")
    if len(for_file) < len(given):
        raise InputError(f"--from, --models and --dask are for a shop, and {path} is no folder.")
    return cartcast.compare(path, **given)


def serve(as_json: bool, shop: Path, **given: Any) -> None:
    cartcast.Shop(shop).serve(**given, announce=partial(show, as_json=as_json))


def tag(as_json: bool, shop: Path, **given: Any) -> None:
    show(written := cartcast.Shop(shop).tag(**given), as_json)
    for note in written.notes:
        typer.echo(f"Note: {note}", err=True)


def rules(as_json: bool, **given: Any) -> object:
    found = cartcast.rules(**given)
    return found if as_json or "out" in given else rule_lines(found)


def function(name: str) -> Any:
    """For a command that is no more than the package's function of that name."""
    return lambda _, **given: getattr(cartcast, name)(**given)
