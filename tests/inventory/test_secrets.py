"""Listings and errors show no secrets. Each secret here has `MARKED` in it, so that a leak is easy to find."""

import pytest

from tests.inventory.samples import write_variables


def write_secrets(lab):
    accounts = {"accounts": [{"name": "ann", "password": "MARKED-nested"}]}
    lab.inventory("box", ansible_password="MARKED-login", wandb_api_key="MARKED-key", lab=accounts, max_tokens=4096)


@pytest.mark.parametrize("flags", [[], ["-v"], ["--json"]])
def test_the_inventory_is_listed_without_its_secrets_unless_they_are_asked_for(lab, flags):
    write_secrets(lab)
    listing = lab.run("inventory", *flags).out
    assert "MARKED" not in listing
    assert "ann" in listing
    assert "4096" in listing
    assert lab.run("inventory", *flags, "--show-secrets").out.count("MARKED") == 3


@pytest.mark.parametrize(
    "tasks",
    [
        "- {copy: {dest: ~/f, content: x, mode: MARKED-mode}, no_log: true}",
        "- {copy: {dest: /x, mode: MARKED, content: x}, no_log: true}",
        "- {apt: {name: MARKED-package}, no_log: true}",
        "- {apt: {name: '{{ wandb_api_key }}'}}",
        "- {copy: dest=~/f MARKED-stray, no_log: true}",
        "- {copy: {dest: ~/f, content: x, mode: '{{ wandb_api_key }}'}}",
    ],
)
def test_an_error_quotes_no_secret_argument(lab, tasks):
    write_secrets(lab)
    lab.role(tasks)
    result = lab.run("validate", "--json", "-e", "roles=mine", expect=2)
    assert "main.yaml:1" in result.err
    assert "MARKED" not in result.out + result.err


def test_a_line_that_yaml_cannot_read_is_not_quoted_with_its_password(lab):
    lab.write("inventory.yaml", "all:\n  vars:\n    ansible_password: @MARKED: word\n")
    assert "MARKED" not in lab.run("validate", expect=2).err


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("https://me:MARKED/et@files.test/simple", "%2F"),
        (f"https://me:{'MARKED' * 30}@files.test/a b", "is not a URL"),
        ("me:MARKED@files.test/simple", "is not a URL"),
        ("https://me:MARKED MARKED-too@files.test/simple", "is not a URL"),
    ],
)
def test_a_bad_url_does_not_show_its_password(lab, url, cause):
    lab.inventory("box", mirror=[{"pypi": url}])
    error = lab.run("validate", expect=2).err
    assert cause in error
    assert "MARK" not in error


@pytest.mark.parametrize(
    "line",
    ["ansible_password: *MARKED", "ansible_password: !MARKED", "mirror: {proxy: 'me:MARKED@proxy.test:3128'}"],
)
def test_an_error_does_not_quote_a_password(lab, line):
    write_variables(lab, line)
    error = lab.run("validate", expect=2).err
    listing = lab.run("inventory", "-v", expect=None)
    assert "inventory.yaml:5" in error
    assert "MARK" not in error + listing.out + listing.err
