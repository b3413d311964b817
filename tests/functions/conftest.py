import pytest

from cartcast_functions.settings import HistorySettings


@pytest.fixture(scope="session")
def scorer(trained):
    return trained.scorer()


@pytest.fixture(scope="session")
def app(trained):
    return trained.app()


@pytest.fixture
def embedded(tmp_path):
    return HistorySettings(store="sqlite", place=str(tmp_path / "history.sqlite"), days=30)
