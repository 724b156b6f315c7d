"""`provision init`: writes a first inventory from a few answers, and shows its plan."""

import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from provision.cli.commands import plan
from provision.cli.new_inventory import login_variables, require_new_yaml_file
from provision.cli.outcome import DONE
from provision.cli.scope import named_hosts_scope
from provision.cli.terminal import Terminal
from provision.engine.prepare import Request, prepare
from provision.inventory.ansible.load import named_hosts
from provision.inventory.settings.envs import ENV_NAME_HINT, is_env_name
from provision.inventory.settings.read import SETTING_NAMES
from provision.inventory.text import shown
from provision.inventory.yaml_text import entry_lines, inline
from provision.model.controller_files import replace_file
from provision.model.errors import Place, bad_input, suggest
from provision.model.secrets import masked_variables
from provision.stack.tables import BUILT_IN

_NO_FRAMEWORK = "none"
_FRAMEWORKS = ("torch", "tensorflow", "jax", _NO_FRAMEWORK)
_NO_MIRROR = "official"
_HEADER = """\
# What these hosts should have. Whatever is left out, such as the driver and CUDA, is chosen to fit each host's card.
# Edit this file, see what that would change with `provision plan`, and make it so with `provision apply`."""


def _answer(terminal: Terminal, given: str | None, flag: str, question: str, choices: Sequence[str]) -> str:
    """Return the flag's value, or else what the user answers. The first choice is the default."""
    if given is not None and given not in choices:
        raise bad_input(f"`{given}` is not one of the choices", Place(flag), suggest(given, choices))
    if given is not None or not terminal.interactive:
        return given or choices[0]
    while True:
        answer = terminal.ask(f"{question} ({', '.join(choices)})", choices[0]).lower()
        if answer in choices:
            return answer
        terminal.tell(f"`{answer}` is not one of them; {suggest(answer, choices)}")


def _settings_from_answers(arguments: Namespace, terminal: Terminal) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    framework = _answer(terminal, arguments.framework, "--framework", "Which framework do you use?", _FRAMEWORKS)
    if framework != _NO_FRAMEWORK:
        settings["envs"] = {arguments.env: {framework: "latest"}}
    mirrors = list(dict.fromkeys([_NO_MIRROR, "auto", *BUILT_IN.get("sources", "mirrors")]))
    mirror = _answer(terminal, arguments.mirror, "--mirror", "Where should the hosts download from?", mirrors)
    if mirror != _NO_MIRROR:
        settings["mirror"] = mirror
    return settings


def _hosts_from_answer(arguments: Namespace, terminal: Terminal) -> list[str]:
    """Return the hosts that are named. An empty list stands for this machine."""
    if arguments.hosts or arguments.local or not terminal.interactive:
        return list(arguments.hosts)
    answer = terminal.ask("Which hosts should be set up? Give each as user@host", "this machine")
    if answer == "this machine":
        return []
    return answer.replace(",", " ").split()


def _inventory_text(logins: dict[str, dict[str, Any]], settings: dict[str, Any]) -> str:
    lines = [_HEADER, "all:", "  hosts:"]
    for name, login in logins.items():
        lines.append(f"    {inline(name)}: {inline(login)}" if login else f"    {inline(name)}:")
    if settings:
        lines.append("  vars:")
    for name, value in settings.items():
        lines += entry_lines(name, value, "    ")
    return "\n".join(lines) + "\n"


def run(arguments: Namespace, terminal: Terminal) -> int:
    path = Path(arguments.output).expanduser()
    require_new_yaml_file(path)
    if not is_env_name(arguments.env):
        raise bad_input(f"`{arguments.env}` cannot be the name of an env", Place("--env"), ENV_NAME_HINT)
    hosts = _hosts_from_answer(arguments, terminal)
    arguments.local = not hosts
    scope = named_hosts_scope(arguments, hosts)

    settings = _settings_from_answers(arguments, terminal)
    for name, value in scope.inventory.extra_vars.items():
        if name in SETTING_NAMES and masked_variables(value) == value:
            settings[name] = value
    # A mistake in the answers is reported before there is a file, which would be in the way of a second try.
    prepare(named_hosts(["localhost"], [inline(settings)], with_roles=True), ["localhost"], Request())

    logins = {name: login_variables(scope.inventory, name) for name in scope.hosts}
    replace_file(path, _inventory_text(logins, settings).encode())
    next_arguments = shlex.quote(shown(path))
    if arguments.ssh_config:
        next_arguments += f" -F {shlex.quote(arguments.ssh_config)}"
    if arguments.no_plan:
        terminal.tell(f"Wrote {shown(path)}. Next: provision plan {next_arguments}")
        return DONE

    terminal.tell(f"Wrote {shown(path)}. This is its plan, which changes nothing.")
    plan_arguments = vars(arguments) | {"inventory": str(path), "local": False, "dry_run": True}
    status = plan.run(Namespace(**plan_arguments), terminal)
    if status == DONE:
        terminal.tell(f"Next: provision apply {next_arguments}")
    else:
        terminal.tell(f"{shown(path)} has been kept. To try again, run: provision plan {next_arguments}")
    return status
