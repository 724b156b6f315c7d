"""Secrets in listings and in errors, with no host."""

import pytest

from tests.project import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    nested = {"accounts": [{"name": "ann", "password": "MARKED-nested"}]}
    project.inventory("ws", ansible_password="MARKED-login", wandb_api_key="MARKED-key", lab=nested, max_tokens=4096)
    return project


@pytest.mark.parametrize("flags", [[], ["-v"], ["--json"]])
def test_the_inventory_is_listed_without_its_secrets_unless_they_are_asked_for(project, flags):
    listing = project.run("inventory", *flags).out
    assert "MARKED" not in listing and "ann" in listing and "4096" in listing
    assert project.run("inventory", *flags, "--show-secrets").out.count("MARKED") == 3


@pytest.mark.parametrize(
    "tasks",
    [
        "- {copy: {dest: ~/f, content: x, mode: MARKED-mode}, no_log: true}",
        "- {copy: {dest: MARKED-relative, content: x}, no_log: true}",
        "- {apt: {name: MARKED-package}, no_log: true}",
        "- {apt: {name: '{{ wandb_api_key }}'}}",
        "- {copy: dest=~/f MARKED-stray, no_log: true}",
        "- {copy: {dest: ~/f, content: x, mode: '{{ wandb_api_key }}'}}",
    ],
)
def test_an_error_quotes_no_secret_argument(project, tasks):
    project.role(tasks)
    result = project.run("validate", "--json", "-e", "roles=mine", expect=2)
    assert "MARKED" not in result.out + result.err and "main.yaml:1" in result.err


def test_a_line_that_yaml_cannot_read_is_not_quoted_with_its_password(project):
    project.write("inventory.yaml", "all:\n  vars:\n    ansible_password: @MARKED: word\n")
    assert "MARKED" not in project.run("validate", expect=2).err
