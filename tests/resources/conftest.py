import pytest

from tests.simulated.apt import SimulatedApt


@pytest.fixture
def apt(lab):
    return SimulatedApt(lab.box)
