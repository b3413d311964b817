"""Runs the examples of each page, in order, beside a demo shop."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cartcast
from tests.docs import PAGES, blocks


@pytest.fixture(scope="module")
def demo_shop(tmp_path_factory):
    return cartcast.demo(tmp_path_factory.mktemp("docs") / "demo-shop").shop


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python", "sh")], ids=lambda page: page.name
)
def test_examples_run(page, demo_shop, tmp_path):
    shutil.copytree(demo_shop, tmp_path / "demo-shop")
    # One script, so that a later Python block sees the names of an earlier one.
    script = "import subprocess\n" + "\n".join(
        code if language == "python" else f"subprocess.run(['bash', '-ec', {code!r}], check=True)"
        for language, code in blocks(page, "python", "sh")
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]
