"""The Python API as someone explores it, and the shape of the source behind it."""

import ast
import inspect
import typing
from collections import Counter
from importlib.metadata import version

import pytest

import cartcast
from cartcast.output import Result
from tests.support import REPO, event, frame, run_cli

METHODS = [
    member for name, member in vars(cartcast.Shop).items() if callable(member) and name[0] != "_"
]


def test_every_public_name_is_listed_and_has_hints():
    assert {"Shop", "Scorer", "Model", "Comparison", "train", "__version__"} <= set(dir(cartcast))
    for member in (getattr(cartcast, name) for name in cartcast.__all__ if name != "DataFrame"):
        hints = typing.get_type_hints(member)
        assert inspect.isclass(member) or "return" in hints


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.__name__)
def test_what_a_method_returns_is_exported(method):
    returned = typing.get_type_hints(method)["return"]
    for kind in set(typing.get_args(returned) or [returned]) - {type(None)}:
        assert getattr(cartcast, kind.__name__) is kind
    assert not inspect.getfullargspec(getattr(cartcast.Shop, method.__name__)).varkw


def test_choices_are_literals():
    assert typing.get_args(typing.get_type_hints(cartcast.Shop.package)["cloud"]) == ("aws", "gcp")
    assert "ordered" in typing.get_args(typing.get_type_hints(cartcast.rules)["find"])


@pytest.mark.parametrize("function", ["load", "train", "status", "rules", "campaigns", "compare"])
def test_a_mistyped_keyword_is_a_type_error(shop, function):
    with pytest.raises(TypeError, match="untill"):
        getattr(cartcast, function)([shop], untill="2026-03-02")


def test_results_have_short_reprs(trained):
    tag = trained.tag("gtm", url="https://function.example")
    for result in (trained.check(), trained.explain(), cartcast.status(trained), tag):
        assert isinstance(result, Result)
        assert repr(result).startswith(type(result).__name__) and len(repr(result)) < 200
    assert len(repr(trained.scorer())) < 100


def test_a_message_names_the_argument_as_its_caller_knows_it(shop):
    with pytest.raises(cartcast.InputError, match="`max_age_days=0` leaves"):
        shop.carts(max_age_days=0)
    result = run_cli("carts", shop.path, "--out", "carts.csv", "--max-age-days", 0, "--json")
    assert "--max-age-days 0 leaves" in result.stderr
    assert "--max-age-days 0 leaves" in result.stdout
    assert "--from, --until, --again" in run_cli("load", shop.path, "x", "--again").stderr


def test_the_version():
    assert run_cli("--version").stdout == f"cartcast {version('cartcast')}\n"


def test_events_can_be_filtered(shop):
    shop.load(frame(*(event(n * 86_400, visitor_id=one) for n in range(4) for one in ("v", "v2"))))
    found = shop.events(since="2026-03-03", until="2026-03-05", visitor_id="v")
    assert found.select("visitor_id", day=found["time"].dt.day()).rows() == [("v", 3), ("v", 4)]
    assert shop.events(visitor_id="nobody").is_empty()


def test_no_two_public_classes_share_a_name():
    folders = (REPO / name for name in ("sdk", "connectors", "export", "functions"))
    trees = (ast.parse(file.read_text()) for folder in folders for file in folder.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []
