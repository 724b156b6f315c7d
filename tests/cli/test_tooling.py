"""Help, completion, schemas and colour."""

import json
import pkgutil
import re
import shlex
import subprocess

import jsonschema
import pexpect
import pytest
import yaml

from provision.cli import commands
from provision.cli.arguments import build_parser
from provision.inventory.settings.read import SETTING_NAMES
from tests.project import BIN, CHECKOUT

COMMANDS = sorted(module.name for module in pkgutil.iter_modules(commands.__path__))


def output(*arguments):
    return subprocess.run([BIN / "provision", *arguments], env={"COLUMNS": "80"}, capture_output=True, text=True).stdout


def imports_of(*arguments):
    argv = [BIN / "python", "-X", "importtime", "-m", "provision", *arguments]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stderr


def test_every_command_has_a_module_of_its_name():
    listed = re.findall(r"(?m)^    ([a-z]+)\b", build_parser().format_help())
    assert sorted(listed) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_80_columns_and_its_examples_parse(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        build_parser().parse_args([command, "--help"])
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80

    examples = re.findall(rf"(?m)^  provision ({command} [^>\n]*)", text)
    assert examples
    for example in examples:
        own_arguments = example.partition(" -- ")[0]
        assert build_parser().parse_args(shlex.split(own_arguments)).command == command


def test_help_imports_nothing_heavy():
    imports = imports_of("--help")
    assert "argparse" in imports
    assert not re.search("rich|yaml|jinja2|paramiko", imports)


def test_validate_imports_nothing_for_connecting():
    imports = imports_of("validate", CHECKOUT / "inventories/lab.yaml")
    assert "provision.engine.targets" in imports
    assert not re.search("paramiko|provision.engine.fleet", imports)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ro", "rollback"), ("plan --exi", "--exit-code"), ("plan la", "lab.yaml"), ("apply --lock la", "lab.yaml")],
)
def test_bash_completes(project, typed, offered):
    project.write("lab.yaml", "")
    project.write("rc", "PS1='ready '\n" + output("completion", "bash"))
    shell = pexpect.spawn("bash", ["--rcfile", "rc", "-i"], cwd=project.folder, env={"TERM": "dumb"}, encoding="utf-8")
    try:
        shell.expect("ready ")
        shell.send(f"provision {typed}\t")
        shell.expect_exact(offered)
    finally:
        shell.close(force=True)


@pytest.fixture(scope="module")
def fits():
    schemas = {kind: json.loads(output("schema", kind)) for kind in ("inventory", "variables", "tasks")}
    assert set(schemas["variables"]["properties"]) == set(SETTING_NAMES)
    for schema in schemas.values():
        jsonschema.Draft7Validator.check_schema(schema)
    return lambda kind, text: jsonschema.Draft7Validator(schemas[kind]).is_valid(yaml.safe_load(text))


def test_what_ships_fits_the_schemas(fits):
    patterns = {
        "inventories/*.yaml": "inventory",
        "roles/*/[th]a[sn]*/*.yaml": "tasks",
        "tests/*/*role/tasks/*": "tasks",
    }
    for pattern, kind in patterns.items():
        assert {fits(kind, path.read_text()) for path in CHECKOUT.glob(pattern)} == {True}, pattern
    assert not fits("tasks", "- copy: {dst: /x}")
    assert not fits("tasks", "- {command: x, registr: y}")


@pytest.mark.parametrize(
    ("text", "is_sound"),
    [
        ("cuda: [12.8, {version: 11.8, components: [compiler], cudnn: {version: 8.9.7, method: archive}}]", True),
        ("driver: {version: 580, source: distro, modules: open, replace_runfile: yes}", True),
        ("mirror: {preset: [tuna, {pypi: 'https://x.test/simple'}], cache: {size: 5GB}}", True),
        ("envs: {a: {python: '3.11', torch: {version: 2.7.1+cu128, source: pip}, pip: [six], adopt: true}, b: }", True),
        ("conda: {distribution: miniconda, prefix: ~/c, accept_tos: true}", True),
        ("{wanted: 12.8, cuda: '{{ wanted }}', reboot: never}", True),
        ("driver: newest", False),
        ("driver: {module: open}", False),
        ("envs: {a: {pytorch: 2.7}}", False),
        ("envs: [a]", False),
        ("cudnn: {method: tar}", False),
        ("reboot: sometimes", False),
    ],
)
def test_the_schema_agrees_with_validate(project, fits, text, is_sound):
    project.inventory("box", **yaml.safe_load(text))
    project.run("validate", expect=0 if is_sound else 2)
    assert fits("variables", text) == fits("inventory", (project.folder / "inventory.yaml").read_text()) == is_sound


@pytest.mark.parametrize("no_color", ["", "1"])
def test_no_color(project, no_color):
    project.inventory("box", cuda="newest")
    project.env["NO_COLOR"] = no_color
    shown = project.on_terminal("validate").read()
    assert "error" in shown and bool(re.search(r"\x1b\[(\d+;)*3\dm", shown)) != bool(no_color)
