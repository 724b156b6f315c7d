"""The `pip` task: deciding what pip has to do, and saying so in the plan.

Its arguments are in `request.py`, and the runs of pip are in `installer.py`.
"""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision.downloads.credentials import hiding_credentials
from provision.downloads.session import Session
from provision.model.builds import BuildHost, Recipe
from provision.model.change import Change, Outcome, abridged
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.lock import Entries
from provision.model.paths import env_label
from provision.model.pip_spec import is_installed, is_met, name_of, parse
from provision.model.solution import UNKNOWN_VERSION
from provision.model.wheels import Wheel
from provision.resources.arguments import path_on_host
from provision.resources.base import Download, Footprint, Resource
from provision.resources.conda.env_status import Detail, with_details, with_edited_files
from provision.resources.pip.installer import PipInstaller
from provision.resources.pip.locked import LockedInstall
from provision.resources.pip.request import PipRequest
from provision.resources.pip.run import QUIET_VARIABLES, network_variables
from provision.resources.pip.uv import UV_VERSION
from provision.resources.state import NotYet, State
from provision.stack.frameworks.registry import framework_packages

# About how much disk each downloaded byte ends up taking, for `wheels` and for a lock's files.
_SPACE_PER_WHEEL_BYTE = 1.5
_SPACE_PER_LOCKED_BYTE = 3  # twice as much unpacked, and the file itself in pip's cache
_DRY_RUN_SECONDS = 900
_OPTIONS_THAT_INSTALL_ELSEWHERE = ("-t", "--target", "--prefix", "--root")


@dataclass(frozen=True)
class PipWork:
    """The work of a change that the `pip` task makes, beyond what its arguments say."""

    uninstall: tuple[str, ...] = ()  # for `state: absent`
    locked: LockedInstall | None = None  # filled in by `preview`


def _summary(env_folder: str | None, text: str) -> str:
    if env_folder:
        return f"env {env_label(env_folder)}: {text}"
    return text


def _package_detail(spec: str, installed: dict[str, str]) -> Detail:
    """Return the plan's line for a requirement that will be installed, with the version that it replaces."""
    name = name_of(spec)
    if name and name in installed:
        return Detail(f"~ {name} {installed[name]} -> {spec}", f"replace={installed[name]}:{spec}")
    return Detail(f"+ {spec}", f"add={spec}")


def _shown(name: str, entry: dict[str, str]) -> str:
    return name if entry["version"] == UNKNOWN_VERSION else f"{name}=={entry['version']}"


def _build_detail(name: str, entry: dict[str, str], recipe: Recipe, host: BuildHost) -> Detail | None:
    """Return the plan's line for a package that is built from a folder or a repository, or that is compiled."""
    words = []
    if "folder" in entry:
        words.append(f"from {posixpath.normpath(posixpath.join(host.checkout, entry['folder']))}")
    elif "url" in entry:
        words.append(f"from {entry['url']}")
    if "editable" in entry:
        words.append("as editable")
    if recipe.with_torch and not recipe.command:
        words.append("against the env's torch")
    if recipe.with_cuda and host.cuda:
        source = "the host's" if host.cuda in host.toolkits else "conda's"
        words.append(f"with {source} CUDA {host.cuda}, for compute capability {host.cards or 'unknown'}")
    if not words and not recipe.compiles:
        return None
    term = f"build={name}:{entry.get('commit', '')}:{recipe.options}:{host.cuda}:{host.cards}"
    return Detail(f"> {name} is {'compiled' if recipe.compiles else 'built'} {' '.join(words) or 'on the host'}", term)


def _without_build(version: str) -> str:
    """Return 2.7.1 for 2.7.1+cu128."""
    return version.partition("+")[0]


def _has_package_moved_by_hand(unmet_entries: Entries, env: InstalledEnv) -> bool:
    """Return whether somebody has put another release in place of a locked one."""
    for name, entry in unmet_entries.items():
        if name not in env.pip or "solved" in entry or name in env.builds:
            continue
        if env.is_venv and name in ("pip", "setuptools"):  # it is made with whichever its Python has
            continue
        installed = _without_build(env.pip[name])
        version_from_conda, _ = env.conda.get(name, ("", ""))
        # A wrong build, or conda's own copy, is nobody's choice.
        if installed not in (_without_build(entry["version"]), version_from_conda):
            return True
    return False


class Pip(PipRequest):
    """Installs or removes Python packages in a virtualenv, in a conda env, or with a given pip."""

    is_in_ansible = True
    fetches_with = "pip"
    fetches_ahead = True

    def source_urls(self) -> list[str]:
        return self.argument_texts()

    @property
    def subject(self) -> str:
        return ", ".join(self.name)

    @property
    def target_path(self) -> str | None:
        return self.virtualenv

    def _on_host(self, path: str | None) -> str | None:
        """Return one of the task's paths in full. A relative one starts from `chdir`."""
        if path is None:
            return None
        if path and self.chdir and not path.startswith(("/", "~", "$")):
            return posixpath.join(self.chdir, self.origin.expanded(path))
        found = path_on_host(self.origin, path)
        if not found.startswith(("/", "~")):
            raise self.origin.error(f"`{path}` is not a path", "a variable in it may be empty or not set")
        return found

    @property
    def _state_with_options(self) -> str:
        """Return the state, counting the `extra_args` under which pip acts although a package is there."""
        if self.state != "present" or self.is_for_env_of_inventory:
            return self.state
        if {"--force-reinstall", "--ignore-installed", "-I"} & set(self.extra_args):
            return "forcereinstall"
        if {"--upgrade", "-U"} & set(self.extra_args):
            return "latest"
        return self.state

    def expand(self) -> Iterable[Resource]:
        needs_an_env = self.first or self.wheels or self.constraints or self.replaces
        if needs_an_env and not self.virtualenv:
            raise self.origin.error("`first`, `wheels`, `constraints` and `replaces` need `virtualenv`", "add it")
        for url in self.wheels:
            try:
                Wheel.at(url)
            except ValueError as error:
                raise self.origin.error(str(error), "keep the name that the wheel was published under") from None
        self.exclusive("name", "requirements")
        self.exclusive("executable", "virtualenv")
        if self.virtualenv_python and self.virtualenv_command[-2:] == ("-m", "venv"):
            hint = "name the Python in `virtualenv_command`, as in `python3.12 -m venv`"
            raise self.origin.error("`virtualenv_python` does not work with venv", hint)
        if self.editable and self.requirements:
            raise self.origin.error("`editable` is for `name`", "write `-e` before the lines in the requirements file")
        if self.requirements and "://" in self.requirements:
            raise self.origin.error("`requirements` must be a file on the host", "download it with `get_url` first")

        task = replace(
            self,
            state=self._state_with_options,
            virtualenv=self._on_host(self.virtualenv),
            requirements=self._on_host(self.requirements),
        )
        if self.version is None:
            return [task]

        if len(self.name) != 1 or self.state == "latest":
            raise self.origin.error("`version` goes with one name, and not with `latest`", "write `name==version`")
        operator = "==" if self.version[0].isdigit() else ""  # or it has its own, as in `>=1.2`
        return [replace(task, name=(f"{self.name[0]}{operator}{self.version}",))]

    def _uninstall_change(self, path: str | None, env: InstalledEnv | None, specs: list[str]) -> Change | None:
        installed = env.pip if env else {}
        names = []
        for spec in specs:
            name = name_of(spec)
            if name and name in installed:
                names.append(name)
        if not names:
            return None
        summary = _summary(path, f"pip {', '.join(names)}")
        return Change("-", summary, path, actions=("uninstall", *names), env=path, work=PipWork(tuple(names)))

    def _what_is_unknown(self, to_build: dict[str, Recipe]) -> str:
        """Return what only installing will tell, or "" if the plan has everything."""
        if not self.locked or self.named_specs:
            return "dependencies"
        if open_ended := [name for name, recipe in to_build.items() if recipe.may_need_more]:
            return f"what {abridged(open_ended)} may need besides"
        if any(recipe.with_cuda for recipe in to_build.values()):
            host = self.build_host
            if host.cuda and host.cuda not in host.toolkits:
                return "the size of the toolkit to build with"
        return ""

    def _specs_to_install(self, env: InstalledEnv | None, specs: list[str]) -> list[str]:
        """Return what pip has to install, other than `wheels`: first the lock's packages, and then the others."""
        lock_specs = [_shown(name, entry) for name, entry in self.unmet_lock_entries(env).items()]
        # What the user asked for by name comes first, and so is what the summary shows.
        asked = {name_of(spec) for spec in self.declared} | framework_packages()
        lock_specs.sort(key=lambda spec: name_of(spec) not in asked)
        locked_names = {name_of(spec) for spec in lock_specs}
        # With `latest`, `forcereinstall` or `editable`, every requirement goes to pip.
        unmet = self.unmet(specs, env) if self.state == "present" and not self.editable else specs
        others = dict.fromkeys([*unmet, *self.specs_only_pip_can_judge(specs), *self.extras_left_out_of_lock(env)])
        return lock_specs + [spec for spec in others if name_of(spec) not in locked_names]

    def _install_change(
        self, path: str | None, env: InstalledEnv | None, specs: list[str], wheels: list[Wheel]
    ) -> Change:
        installed = env.pip if env else {}
        incoming = {name_of(spec) for spec in specs} | {wheel.name for wheel in wheels}
        outgoing = [name for name in self.replaces if name in installed and name not in incoming]
        replaces_something = outgoing or any(name in installed for name in incoming)
        unmet_entries = self.unmet_lock_entries(env)
        to_build = {name: recipe for name, recipe in self.recipes.items() if name in unmet_entries}
        is_disruptive = False
        if env and not self.replaces:
            is_disruptive = _has_package_moved_by_hand(unmet_entries, env)

        listed = [wheel.file_name for wheel in wheels] + [spec.replace("===", "==") for spec in specs]
        change = Change(
            "~" if replaces_something else "+",
            _summary(path, f"pip {abridged(listed) or 'virtualenv'}"),
            path,
            actions=("install",),
            unknown=self._what_is_unknown(to_build),
            disruptive=is_disruptive,
            space={path: 0} if path else {},
            fetch=tuple(wheel.source for wheel in wheels),
            removals=tuple(outgoing),
            env=path if env else None,
            work=PipWork(),
        )
        details = [Detail(f"- {name} {installed[name]}", f"remove={name}=={installed[name]}") for name in outgoing]
        details += [_package_detail(spec, installed) for spec in listed]
        for name, recipe in to_build.items():
            if detail := _build_detail(name, unmet_entries[name], recipe, self.build_host):
                reason = self.why_built_again(name, env, "torch" in incoming) if env and name in env.builds else None
                details.append(detail._replace(text=f"{detail.text}, since {reason}") if reason else detail)
        return with_details(change, details)

    def change(self, state: State) -> Change | None:
        env = self.installed_env(state)
        specs = self.specs(state)
        path = state.file(self.folder_read).path if self.virtualenv else None
        if env is None and not self.virtualenv_command:
            raise NotYet(f"there is no env at {path}", hint="apply the `conda` role first")
        if self.state == "absent":
            return self._uninstall_change(path, env, specs)

        self.hashes.require_allowed(dict(self.locked or {}), posixpath.basename(str(path)))
        to_install = self._specs_to_install(env, specs)
        wheels = self.missing_wheels(env)
        if to_install or wheels or env is None:
            return self._install_change(path, env, to_install, wheels)
        if path and state.file(self.scratch_read).exists:
            # It may have been cut off before it got to a dependency.
            summary = _summary(path, "finish an interrupted pip")
            return Change("~", summary, path, actions=("finish",), env=path, work=PipWork())
        return None

    def _replaced_packages(self, state: State, env: InstalledEnv) -> list[str]:
        """Return the installed packages that are known to be replaced or removed. Their dependencies may be too."""
        specs = self.specs(state)
        if self.state == "present":
            specs = [spec for spec in (*specs, *self.version_constraints) if not is_installed(spec, env)]
        names = [name_of(spec) for spec in specs]
        names += [*self.unmet_lock_entries(env), *self.replaces]
        names += [wheel.name for wheel in self.missing_wheels(env)]
        return [name for name in dict.fromkeys(names) if name and name in env.pip]

    def _with_locked_files(
        self, session: Session, change: Change, env: InstalledEnv | None, entries: Entries
    ) -> Change:
        python = env.python if env and env.python else "3"
        env_name = posixpath.basename(str(change.path))
        locked = LockedInstall.find(session, entries, self.options, python, env_name)
        if locked.wheels_for_uv and change.kind == "+":
            note = f"uv {UV_VERSION} may be fetched to unpack these, and is not left installed"
            change = replace(change, details=(*change.details, note))
        return replace(
            change,
            files=tuple(locked.files.values()),
            fetch_bytes=locked.size,
            space={str(change.path): _SPACE_PER_LOCKED_BYTE * locked.size},
            work=replace(change.work_as(PipWork), locked=locked),
        )

    def _may_have_nothing_to_do(self, state: State, env: InstalledEnv) -> bool:
        """Return whether every requirement is met, and only pip knows if it would install anything all the same."""
        specs = self.specs(state)
        has_unread_extras = self.state == "present" and self.specs_only_pip_can_judge(specs)
        if self.state != "latest" and not has_unread_extras:
            return False
        return all(is_met(spec, env) for spec in specs)

    def _dry_run_finds_nothing(self, session: Session, state: State, env_folder: str | None) -> bool:
        command = [*self.pip_program(env_folder), *self.install_arguments(state), "--dry-run", "--no-cache-dir"]
        variables = QUIET_VARIABLES | network_variables(session, command)
        if self.break_system_packages:
            variables["PIP_BREAK_SYSTEM_PACKAGES"] = "1"
        with hiding_credentials(session, "pip", command, variables) as (command, variables):
            result = session.run_readonly(command, variables, _DRY_RUN_SECONDS)
        return result["status"] == 0 and "Would install" not in result["stdout"]

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        env = self.installed_env(state)
        if env and self.virtualenv:
            change = with_edited_files(session, change, self._replaced_packages(state, env))

        hashes = self.hashes
        unmet_entries = self.unmet_lock_entries(env)
        entries = {
            name: entry for name, entry in unmet_entries.items() if not hashes.must_be_checked_by_pip(name, entry)
        }
        if entries:
            return self._with_locked_files(session, change, env, entries)

        if env is None or not self._may_have_nothing_to_do(state, env):
            return change
        return None if self._dry_run_finds_nothing(session, state, change.path) else change

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(env=change.path) if change.env else None

    def downloads(self, change: Change) -> list[Download]:
        wheels = [wheel for wheel in self.given_wheels if wheel.source in change.fetch]
        return [Download((wheel.source,), wheel.checksum) for wheel in wheels]

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return (change.path, _SPACE_PER_WHEEL_BYTE) if change.path else None

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> Outcome | None:
        work = change.work_as(PipWork)
        had_env = self.installed_env(state) is not None
        installer = PipInstaller(self, session, state, change.path)
        if self.state == "absent":
            installer.uninstall(work.uninstall)
        else:
            installer.install(work.locked, change.removals)
        if self.is_for_env_of_inventory:
            return None

        # A plan cannot always tell, as when an old pip has no --dry-run, so pip's own words decide.
        lines = installer.last_lines
        has_found_some = any(line.startswith("Requirement already") for line in lines)
        has_acted = any(line.lstrip().startswith("Successfully ") for line in lines)
        was_idle = had_env and has_found_some and not has_acted and change.actions != ("finish",)
        values = {**self.returned(state), "stdout": "\n".join(lines), "stdout_lines": lines}
        return Outcome(values, changed=not was_idle)

    def returned(self, state: State) -> Mapping[str, Any]:
        arguments = {name: getattr(self, name) for name in ("version", "state", "requirements", "virtualenv")}
        no_output = {"stdout": "", "stdout_lines": [], "stderr": "", "stderr_lines": []}
        return {**arguments, **no_output, "name": list(self.name)}

    def remaining(self, session: Session, state: State) -> Change | None:
        if self.state == "absent":
            return self.change(state)
        if any(argument.startswith(_OPTIONS_THAT_INSTALL_ELSEWHERE) for argument in self.extra_args):
            return None  # they went somewhere that was not read
        named = [spec for spec in self.specs(state) if parse(spec)]
        env = self.installed_env(state)
        if env is None:
            raise HostError(f"{self.virtualenv} was not made")

        unmet = []
        for spec in self.unmet(named, env):
            # An old pip does not record where a package came from, so a URL counts as met if its package is there.
            if "://" not in spec or name_of(spec) not in env.pip:
                unmet.append(spec)
        unmet += self.extras_left_out_of_lock(env)
        unmet += [wheel.file_name for wheel in self.missing_wheels(env)]
        if not self.named_specs:  # which may have moved locked packages
            unmet += self.unmet_lock_entries(env)
        if not unmet:
            return None
        return Change("+", f"pip {', '.join(unmet)}", actions=("install", *unmet))


TASK = Pip
