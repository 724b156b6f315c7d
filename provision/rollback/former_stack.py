"""The stack that a rollback leads back to: how it differs from the host's, and the checks that prove it works."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from provision import remote
from provision.engine.desired_state import desired_state
from provision.engine.host import Host
from provision.engine.resolution import Resolution, resolve_stack
from provision.facts.files import joined_text
from provision.model.errors import Citation, InputError
from provision.model.facts import Facts, InstalledEnv
from provision.model.our_files import EXPORTS
from provision.model.settings import (
    AUTO,
    PIP,
    UNMANAGED,
    CudnnSpec,
    DriverSpec,
    EnvSpec,
    FrameworkSpec,
    Settings,
    ToolkitSpec,
)
from provision.model.summary import Difference
from provision.model.values import NOWHERE
from provision.model.versions import Version
from provision.rollback.installed_stack import RecordedDriver, default_cuda, default_cudnn, installed_driver
from provision.rollback.records import Record
from provision.rollback.unfinished import packages_replaced_by_unfinished_run
from provision.stack.differences import differences
from provision.stack.envs.conda_homes import copies_of, installed_env
from provision.stack.frameworks.installed import installed_build
from provision.stack.frameworks.registry import FRAMEWORKS
from provision.stack.resolve import resolve
from provision.tasks.steps import Item
from provision.transport.calls import Call


def resolve_without_lock(host: Host) -> Resolution:
    """Resolve the stack of the host's settings, and put it in the report."""
    resolution = resolve_stack(host, partial(packages_replaced_by_unfinished_run, host))
    host.report.stack = resolution.stack
    return resolution


def _driver_label(driver: RecordedDriver | None) -> str | None:
    return f"{driver['version']} {driver['modules']}" if driver else None


def stack_differences(facts: Facts, record: Record, former_driver: RecordedDriver | None) -> list[Difference]:
    """Return the parts of the stack that the rollback changes."""
    parts = [
        Difference("driver", _driver_label(installed_driver(facts)), _driver_label(former_driver)),
        Difference("cuda", default_cuda(facts), record.start["cuda"]),
        Difference("cudnn", default_cudnn(facts), record.start["cudnn"]),
    ]
    return [part for part in parts if part.kind != "="]


def _frameworks_in(env: InstalledEnv) -> tuple[FrameworkSpec, ...]:
    """Return a spec for each framework that the env has. If both pip and conda have installed one, pip's counts."""
    frameworks = []
    for name in reversed(list(FRAMEWORKS)):
        for source in (PIP, "conda-forge"):
            spec = FrameworkSpec(name, source=source)
            if build := installed_build(spec, env):
                frameworks.append(replace(spec, version=Version(build.version).series(3)))
                break
    return tuple(frameworks)


def _envs_as_installed(settings: Settings, facts: Facts) -> tuple[EnvSpec, ...]:
    """Return specs that ask for just what the host has of the inventory's envs."""
    # A rollback brings a renamed env back under its former name.
    former = [replace(spec, name=spec.renamed_from) for spec in settings.envs if spec.renamed_from and not spec.venv]
    specs = []
    for spec in (*settings.envs, *former):
        installed = installed_env(settings, facts, spec)
        if not installed or not installed.python:
            continue
        python = Version(installed.python).series(2)
        frameworks = _frameworks_in(installed)
        users = tuple(copy.owner for copy in copies_of(settings, facts, spec) if copy.installed and not spec.shared)
        specs.append(
            EnvSpec(spec.name, python, frameworks, users=users, shared=spec.shared, venv=spec.venv, adopt=True)
        )
    return tuple(specs)


def _accounts_with_our_block(host: Host) -> tuple[str, ...]:
    """Return the managed accounts whose shells were set up before the apply, and so can be checked."""
    names = []
    for name in host.target.settings.conda_users(host.facts.login):
        read = Call(remote.files.find, patterns=["~/.bashrc"], content=1 << 20, follow=True).as_account(name)
        [answer] = host.agent.batch([read])
        if EXPORTS in joined_text(answer.get("value", [])):
            names.append(name)
    return tuple(names)


def _settings_as_found(host: Host, driver: RecordedDriver | None, cuda: str | None, cudnn: str | None) -> Settings:
    """Return settings that ask for these versions, and for no envs and nothing in the shells."""
    settings = host.target.settings
    facts = host.facts
    is_driver_from_apt = facts.driver is not None and facts.driver.source in ("nvidia", "distro")
    return replace(
        settings,
        driver=DriverSpec(driver["version"] if driver and is_driver_from_apt else UNMANAGED),
        toolkits=(ToolkitSpec(cuda or UNMANAGED),),
        absent_toolkits=(),
        cudnn=CudnnSpec(AUTO if cudnn else UNMANAGED),
        gpu=settings.gpu if driver else "none",
        conda=replace(settings.conda, distribution=UNMANAGED, accept_tos=True, absent=False),
        shell_exports=(),
        mirror=replace(settings.mirror, huggingface=None),
        lets_go=frozenset(),
        inventory_name="",
        envs=(),
        compatibility="warn",
        roles=(),
    )


def _with_shells_and_envs(host: Host, settings: Settings) -> Settings:
    envs = _envs_as_installed(host.target.settings, host.facts)
    return replace(settings, envs=envs, roles=(Citation(NOWHERE, "shell"),))


def _checks_under(host: Host, settings: Settings) -> list[Item]:
    library = host.target.playbook.library
    verify_role = library.bundled("verify") if library.inventory.playbook else library.role(Citation(NOWHERE, "verify"))
    target = host.target.with_only_roles(verify_role)
    host = replace(host, target=replace(target, settings=settings, playbook=target.playbook.only_checks()))
    resolution = resolve_without_lock(host)
    host.report.pending += resolution.pending
    main = desired_state(host, resolution).main
    return main.checks(main.due_checks)


def _tell_of_next_apply(host: Host) -> None:
    """Warn if the next apply would bring back a part of the stack that was just undone."""
    settings = host.target.settings
    try:
        stack = resolve(settings, host.facts, host.target.tables)
        parts = differences(settings, host.facts, stack, {})
    except InputError:
        parts = []
    asked = dict.fromkeys(f"{part.part} {part.after or 'absent'}" for part in parts if part.kind != "=")
    if asked:
        warning = f"the inventory still asks for {', '.join(asked)}; edit it, or the next apply brings that back"
        host.report.warnings.append(warning)
    else:
        host.report.notes.append("the next apply makes again whatever the inventory still asks for")


def checks_of_former_stack(host: Host, record: Record, driver: RecordedDriver | None) -> list[Item]:
    """Return checks for what was there before the apply. `host` has the facts as they are after the rollback."""
    settings = _settings_as_found(host, driver, record.start["cuda"], record.start["cudnn"])
    settings = replace(settings, gpu_users=_accounts_with_our_block(host))
    if EXPORTS in host.facts.our_files:
        settings = _with_shells_and_envs(host, settings)
    checks = _checks_under(host, settings)
    _tell_of_next_apply(host)
    return checks


def checks_of_installed_stack(host: Host, accounts_with_exports: Collection[str]) -> list[Item]:
    """Return checks for what the host has now, whatever versions the inventory asks for."""
    facts = host.facts
    settings = _settings_as_found(host, installed_driver(facts), default_cuda(facts), default_cudnn(facts))
    users = [name for name in host.target.settings.conda_users(facts.login) if name in accounts_with_exports]
    settings = replace(settings, gpu_users=tuple(users))
    if accounts_with_exports:
        settings = _with_shells_and_envs(host, settings)
    return _checks_under(host, settings)
