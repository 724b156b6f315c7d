"""`provision resolve`: which versions fit, offline."""

import shlex
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.text import Text

from provision.cli.json_output import print_json
from provision.cli.resolve_input import imagined_host, read_wishes
from provision.cli.terminal import Terminal, styled
from provision.cli.wrapping import sentence, show
from provision.engine.own_tables import tables_beside, tables_in
from provision.inventory.yaml_file import parse_yaml
from provision.model.conda_spec import is_gated
from provision.model.errors import Edit, InputError, Place, Problem
from provision.model.facts import Facts
from provision.model.frameworks import FRAMEWORKS, usual_source
from provision.model.settings import AUTO, LATEST, PIP, WHEEL, Settings
from provision.model.stack import Stack
from provision.model.values import as_typed
from provision.stack import by_hand
from provision.stack.channels import channels_of
from provision.stack.fixes import worded
from provision.stack.resolve import fits, resolve
from provision.stack.tables import Tables

# With no --os, the first of these on which the wishes fit.
_LIKELIEST_SYSTEMS = ("24.04", "22.04", "20.04", "18.04", "16.04")


def _choices(stack: Stack) -> Iterator[tuple[str, str]]:
    if driver := stack.driver:
        origin = {"nvidia": ", from NVIDIA", "distro": ", from Ubuntu"}.get(driver.source, "")
        yield f"driver {driver.version} {driver.modules}".rstrip() + origin, driver.reason
    for toolkit in stack.toolkits:
        yield f"CUDA {toolkit.version}", toolkit.reason
        if toolkit.cudnn:
            yield (
                f"cuDNN {toolkit.cudnn.version}" + ", from apt" * (toolkit.cudnn.method == "apt"),
                toolkit.cudnn.reason,
            )
    for env in stack.envs:
        yield f"Python {env.python}", env.python_reason
        for framework in env.frameworks:
            source = f" from {framework.source}" * (framework.source not in (PIP, WHEEL))
            yield f"{framework.name} {framework.label}{source}", f"{framework.reason}; {env.cuda_of(framework)}"


def _as_arguments(edit: Edit, has_source: bool) -> str:
    if edit.key not in FRAMEWORKS:
        return f"--{edit.key} {edit.value.strip('[]').replace(' ', '')}"
    value = parse_yaml(edit.value, "")
    version, source = map(as_typed, value.values() if isinstance(value, dict) else (value, usual_source(edit.key)))
    spec = edit.key + f"=={version}" * (version != LATEST)
    return shlex.join([spec, *["--source", source] * (has_source or isinstance(value, dict))])


def _for_the_command_line(problem: Problem, has_source: bool) -> Problem:
    ways = [f"`{' '.join(_as_arguments(edit, has_source) for edit in fix)}`{fix[-1].note}" for fix in problem.fixes]
    return replace(
        problem, hint=problem.hint.replace(worded(problem.fixes), "use " + ", or ".join(ways)) if ways else problem.hint
    )


def _answer(arguments: Namespace, settings: Settings, tables: Tables) -> tuple[Facts, Stack]:
    any_card = not arguments.gpu
    hosts = [
        imagined_host(arguments, system, settings, tables)
        for system in ([arguments.os] if arguments.os else _LIKELIEST_SYSTEMS)
    ]
    hosts.sort(key=lambda host: host.driver is not None)
    facts = next((host for host in hosts if fits(settings, host, tables, any_card)), None)
    # The conflict that is shown should be the wishes' own, not one with a system that nobody named.
    facts = facts or (hosts[0] if arguments.os else replace(hosts[0], release=None, glibc=None, driver=None))
    try:
        stack = resolve(settings, facts, tables, any_card)
        return (
            (facts, stack)
            if facts.release or arguments.os
            else (hosts[0], resolve(settings, hosts[0], tables, any_card))
        )
    except InputError as error:
        raise InputError(*(_for_the_command_line(each, bool(arguments.source)) for each in error.problems)) from None


def _warnings(arguments: Namespace, settings: Settings, facts: Facts, stack: Stack) -> list[str]:
    warnings = [warning.removeprefix("env work: ") for warning in stack.warnings]
    if not arguments.gpu:
        warnings.append("no --gpu was given, so nothing is checked against a card")
    if not arguments.os:
        warnings.append(f"no --os was given; the answer is for {facts.system}")
    for wish, env in zip(settings.envs, stack.envs, strict=True):
        for channel in filter(is_gated, channels_of(settings, wish, env.frameworks)):
            warnings.append(f"the channel `{channel}` is under Anaconda's Terms of Service")
    return warnings


def _document(facts: Facts, stack: Stack, warnings: list[str], commands: list[str]) -> dict[str, Any]:
    driver, toolkit, env = stack.driver, next(iter(stack.toolkits), None), next(iter(stack.envs), None)
    packages = {}
    for framework in env.frameworks if env else ():
        packages[framework.name] = framework.label
        pinned = dict(spec.split("===") for spec in framework.pip if "===" in spec and framework.source == PIP)
        packages |= {name: pinned.get(name, version or LATEST) for name, version in framework.companions}
    return {
        "driver": driver
        and {
            "branch": driver.branch,
            "version": driver.version,
            "modules": driver.modules or None,
            "source": driver.source,
        },
        "cuda": toolkit and toolkit.version,
        "cudnn": toolkit and toolkit.cudnn and (toolkit.cudnn.release or toolkit.cudnn.version),
        "python": env and env.python,
        "packages": packages,
        "reasons": [f"{choice}: {reason}" for choice, reason in _choices(stack)],
        "system": facts.system,
        "gpus": stack.gpus,
        "toolkits": [each.version for each in stack.toolkits],
        "warnings": warnings,
        "commands": commands,
    }


def _lines(settings: Settings, facts: Facts, stack: Stack, warnings: list[str], commands: list[str]) -> Iterator[Text]:
    cards = ", ".join(stack.gpus) or ("any GPU" if settings.gpu == AUTO else "no GPU")
    yield styled((f"{facts.system}, {cards}", "bold"))
    rows = list(_choices(stack))
    width = max((len(choice) for choice, _ in rows), default=0)
    yield from (sentence([f"  {choice:<{width}}  "], (reason, "dim")) for choice, reason in rows)
    yield from (sentence([("  ! ", "bold yellow")], warning) for warning in warnings)
    if commands:
        yield styled(("\nBy hand" + ", with conda installed" * bool(stack.envs) + ":", "bold"))
    yield from (styled(f"  {command}") for command in commands)


def run(arguments: Namespace, terminal: Terminal) -> int:
    tables = (
        tables_in(Path(arguments.tables).expanduser(), Place("--tables")) if arguments.tables else tables_beside(Path())
    )
    settings = read_wishes(arguments)
    facts, stack = _answer(arguments, settings, tables)
    warnings, commands = _warnings(arguments, settings, facts, stack), by_hand.commands(settings, facts, stack, tables)
    if arguments.json:
        print_json(_document(facts, stack, warnings, commands))
    else:
        show(terminal.out, _lines(settings, facts, stack, warnings, commands))
    return 0
