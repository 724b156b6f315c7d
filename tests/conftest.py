import pytest

from tests.project import Project
from tests.simulated.lab import Lab


def pytest_addoption(parser):
    parser.addoption("--real", action="store_true", help="also run the slow tests, and those with large downloads")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--real"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("real")])
        items[:] = [item for item in items if not item.get_closest_marker("real")]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    return Lab(tmp_path, monkeypatch)
