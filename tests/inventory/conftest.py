"""Fixtures for the tests of reading inventories. The command line runs in this process."""

import pytest


@pytest.fixture
def lab(lab, monkeypatch):
    """The usual lab, on a terminal so wide that no message is wrapped."""
    monkeypatch.setenv("COLUMNS", "1000")
    return lab


@pytest.fixture
def refusal(lab):
    """Return a function that runs `apply`, checks that it stops before it reaches a host, and returns the error."""

    def run(place, *arguments, inventory="inventory.yaml"):
        error = lab.run("apply", *arguments, inventory=inventory, expect=2).err
        assert place in error
        assert "hint: " in error
        assert "Nothing was changed." in error
        assert not lab.box.round_trips
        return error.partition("Nothing was changed.")[0].rstrip()

    return run
