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


@pytest.mark.parametrize(("flag", "value"), [("--env", "my paper"), ("--env", "base"), ("--framework", "troch")])
def test_init_names_the_flag_that_is_wrong_and_writes_nothing(project, flag, value):
    error = project.run("init", "--no-plan", flag, value, inventory="me@box", expect=2).err
    assert flag in error and f"`{value}`" in error and "hint: " in error
    assert not (project.folder / "inventory.yaml").exists()


@pytest.mark.parametrize(
    ("hosts", "is_found"),
    [
        ({"localhost": {"ansible_connection": "local"}}, True),
        ({"localhost": {"ansible_port": 2222}}, False),  # a tunnel to another machine
        ({"localhost": {"ansible_connection": "local"}, "node-1": {}}, False),  # the controller of a lab
    ],
)
def test_local_takes_localhost_only_from_an_inventory_of_this_machine_alone(lab, hosts, is_found):
    lab.add_host("localhost")
    lab.role([{"debug": {"msg": "here"}}])
    lab.write("inventory.yaml", {"all": {"hosts": hosts, "vars": {"roles": ["mine"]}}})
    result = lab.run("plan", "--local", expect=0 if is_found else 2)
    assert ("no host has this machine's name" in result.err) != is_found
