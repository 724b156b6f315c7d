"""Whether a requirement is met, against what the real pip would do, on generated wheels."""

import json
import random
import subprocess
import venv
from pathlib import Path

import pip

from provision.facts.envs import installed_env, with_needs
from provision.model.pip_spec import is_met
from provision.remote.env_needs import python_needs
from provision.remote.envs import environment
from tests.wheels import wheel

RUN_PIP = """
import contextlib, io, json, sys
from pip._internal.cli.main import main
said = []
for arguments in json.load(sys.stdin):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(["install", "--isolated", "--no-index", "--find-links", ".", *arguments]) == 0
    said.append(output.getvalue())
print(json.dumps(said))
"""
EXTRAS = ["gpu", "all-of-it"]
CONDITIONS = ["", "", "", ' and python_version >= "3"', ' and sys_platform == "win32"']
APPLICATIONS = [f"app{n}" for n in range(6)]
LIBRARIES = [f"lib{n}" for n in range(8)]


def some_requirements(chance, name):
    """Return random requirements for a package. It depends only on later libraries, so there are no cycles."""
    below = [library for library in LIBRARIES if library > name]
    extras = ["", *EXTRAS] if below else []
    lines = []
    for extra in extras:
        line = chance.choice(below) + chance.choice(["", "", "[gpu]"])
        if extra and name in APPLICATIONS:
            line += chance.choice(["", ">=2"])
        marker = f'extra == "{extra}"' if extra else 'os_name == "posix"'
        lines.append(f"{line}; {marker}{chance.choice(CONDITIONS)}")
    if chance.random() < 0.3:
        lines.append(f'{name}[gpu]; extra == "all-of-it"')
    return lines


def test_a_requirement_is_met_when_pip_would_install_nothing(tmp_path):
    chance = random.Random(3)
    prefix = tmp_path / "env"
    venv.create(prefix)
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/pip").symlink_to(Path(pip.__file__).parent)

    def run_pip(commands):
        options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(tmp_path / "tools")}, "text": True}
        return json.loads(
            subprocess.check_output([prefix / "bin/python", "-c", RUN_PIP], input=json.dumps(commands), **options)
        )

    for name in APPLICATIONS + LIBRARIES:
        requires = some_requirements(chance, name)
        for version in ("1", "2"):
            (tmp_path / f"{name}-{version}-py3-none-any.whl").write_bytes(wheel(name, version, requires, EXTRAS))
    present = [*APPLICATIONS, *chance.sample(LIBRARIES, 6)]
    run_pip([["--no-deps", *(f"{name}=={chance.choice('122')}" for name in present)]])

    specs = []
    for name in APPLICATIONS + LIBRARIES:
        specs += [name, f"{name}[gpu]", f"{name}[all-of-it]"]
    said = run_pip([["--dry-run", spec] for spec in specs])
    by_pip = {spec: "Would install" not in output for spec, output in zip(specs, said, strict=True)}
    env = with_needs(installed_env(environment(str(prefix))), python_needs(str(prefix)))
    assert {spec: is_met(spec, env) for spec in specs} == by_pip
    assert any(by_pip[name] and not by_pip[f"{name}[gpu]"] for name in present)
