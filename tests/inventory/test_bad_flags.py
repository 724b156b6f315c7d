"""A bad flag exits 2 with a cause and a hint, before any connection."""

import pytest


@pytest.mark.parametrize(
    ("flag", "value"), [("--limit", "!bx"), ("-e", "cuda"), ("-e", "@gone"), ("-e", "cuda=[12.8, 11.8")]
)
def test_a_bad_value(lab, refusal, flag, value, snapshot):
    lab.inventory("box")
    assert refusal(flag, flag, value) == snapshot


def test_a_misspelt_tag(lab, refusal):
    lab.inventory("box")
    assert "did you mean `cuda`" in refusal("--tags", "-t", "cdua")


@pytest.mark.parametrize(
    ("command", "arguments", "phrase"),
    [("doctor", ["--local"], "a host or --local, not both"), ("plan", ["--as", "box"], "--as needs")],
)
def test_flags_that_do_not_go_together(lab, command, arguments, phrase):
    assert phrase in lab.run(command, *arguments, inventory="me@box", expect=2).err
