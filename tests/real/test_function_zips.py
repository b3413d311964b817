"""The zips, on the clouds' own runtime libraries and Python 3.13."""

import json
import subprocess
from pathlib import Path

import pytest
import requests

from cartcast.deploy.history import forget_visitors
from cartcast.deploy.verify import verify_endpoint
from tests.functions.serving import KEY, VISIT, VISITOR, ga4, moto_dynamodb, stored
from tests.real.function_parts import (
    firestore_emulator,
    on_functions_framework,
    on_lambda_runtime,
    part,
)
from tests.support import configure

RUNTIMES = {"aws": on_lambda_runtime, "gcp": on_functions_framework}


@pytest.mark.parametrize("cloud", RUNTIMES)
def test_a_zip_answers_with_nothing_else_installed(trained, cloud, tmp_path):
    probe = "import sys, importlib.util as u; "
    probe += "print(sys.version[:4], *filter(u.find_spec, sys.argv[1:]))"
    absent = ["cartcast", "cartcast_core", "torch", "polars"] + ["numpy"] * (cloud == "aws")
    python = part("runtimes", f"{cloud}/bin/python")
    assert subprocess.check_output([python, "-I", "-c", probe, *absent], text=True) == "3.13\n"

    with RUNTIMES[cloud](trained.package(cloud, tmp_path / "f.zip"), tmp_path) as (url, _):
        body = {"visitor_id": VISITOR, "events": VISIT}
        reply = requests.post(f"{url}/v1/score", json=body, timeout=60).json()
        assert reply["p_purchase"] == pytest.approx(trained.scorer().score(VISIT)["p_purchase"])
        assert requests.post(f"{url}/v1/score", data=b"{", timeout=60).status_code == 400
        assert trained.check(url).endpoint.model == reply["model"]

    log = (tmp_path / "function.log").read_text()
    first = next(json.loads(line) for line in log.splitlines() if line.startswith("{"))
    assert (first["p_purchase"], first["model"]) == (reply["p_purchase"], reply["model"])
    assert VISITOR not in log
    assert "127.0.0.1" not in log
    # onnxruntime's telemetry would leave a device id there.
    assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file()]


def test_the_lambda_zip_is_small_and_the_same_from_a_fresh_download(trained, tmp_path, monkeypatch):
    first = trained.package("aws", tmp_path / "first.zip")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    second = trained.package("aws", tmp_path / "second.zip")
    assert Path(first.path).read_bytes() == Path(second.path).read_bytes()
    assert first.bytes < 50_000_000


@pytest.mark.parametrize("cloud", RUNTIMES)
def test_a_zip_keeps_history_in_its_clouds_store(copied, cloud, tmp_path, monkeypatch):
    monkeypatch.setenv("CARTCAST_KEY", KEY)
    store = (
        moto_dynamodb(monkeypatch) if cloud == "aws" else firestore_emulator(tmp_path, monkeypatch)
    )
    with store as history:
        place = 'name = "tea"\nregion = "eu-west-1"\nproject = "tea-shop"'
        configure(copied, f'[deployment]\n{place}\nhistory = "{history.store}"')
        # The emulator's first answer can take longer than a function waits.
        assert not stored(history)
        with RUNTIMES[cloud](copied.package(cloud, tmp_path / "f.zip"), tmp_path) as (url, _):
            assert verify_endpoint(copied, url).history == "ok"
            for event in (ga4(0), ga4(9, "add_to_cart"), ga4(0)):
                headers = {"X-Cartcast-Key": KEY}
                response = requests.post(f"{url}/v1/event", json=event, headers=headers, timeout=60)
                assert response.json()["history"] == "ok"
        assert [event.kind for event in stored(history)] == ["page_view", "add_to_cart"]
        forget_visitors(copied, [VISITOR])
        assert not stored(history)
