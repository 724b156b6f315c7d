"""Running pip on the host, as a `pip` task asks."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from urllib.parse import quote

from provision import remote
from provision.downloads.credentials import without_logins
from provision.downloads.session import Session
from provision.downloads.staging import staged
from provision.facts.envs import with_conda_records
from provision.model.conda_in_pip import limits_for_pip
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.pip_spec import is_met, is_pinned, name_of
from provision.model.versions import Version
from provision.model.wheels import Wheel
from provision.remote.wire import encode
from provision.resources.modes import with_umask
from provision.resources.pip.hashes import REQUIRE_HASHES, run_with_hashes
from provision.resources.pip.locked import LockedInstall
from provision.resources.pip.request import PipRequest, without_extras
from provision.resources.pip.run import QUIET_VARIABLES, SLOW_NETWORK_VARIABLES, PipRun, confined_to
from provision.resources.state import State

# These win over the account's pip.conf, where that would change what an env holds.
_DEFAULTS_OF_PIP = {"PIP_NO_DEPS": "0", "PIP_PRE": "0", "PIP_UPGRADE": "0", "PIP_DRY_RUN": "0"}
_FIRST_PIP_WITH_RAW_PROGRESS = "24.1"


class PipInstaller:
    """The runs of pip that carry out one `pip` task."""

    def __init__(self, request: PipRequest, session: Session, state: State, env_folder: str | None) -> None:
        self.request = request
        self.session = session
        self.state = state
        self.env_folder = env_folder  # None for the system's pip, or for the task's `executable`
        self.last_lines: list[str] = []  # of each run of pip

    def uninstall(self, names: Sequence[str]) -> None:
        with self._pip() as pip:
            pip("uninstall", "-y", *names)

    def install(self, locked: LockedInstall | None, outgoing: Sequence[str]) -> None:
        """Install in this order: the lock's packages, those with hashes, `wheels` and `first`, those that are
        built, and then the rest.

        `outgoing` are the packages that the lock's packages replace.
        """
        with self._pip() as pip:
            if locked:
                wheels = locked.without(self.request.recipes)
                wheels.install(pip, self.request.options, self.request.declared, outgoing)
                self._read_env_again()
            pip = replace(pip, env=self.request.installed_env(self.state))
            self._install_ahead_of_the_rest(pip)
            if locked and self.request.recipes:
                self._build(pip, locked)
            if arguments := self.request.install_arguments(self.state):
                pip(*arguments)

    def _build(self, pip: PipRun, locked: LockedInstall) -> None:
        from provision.resources.pip.source_builds import SourceBuilds  # slow to import

        request = self.request
        builds = SourceBuilds(pip, request.build_host, locked, request.options, request.declared)
        for name, recipe in request.recipes.items():
            if name in locked.entries:
                builds.install(name, locked.entries[name], recipe)
        self._read_env_again()

    def _read_env_again(self) -> None:
        self.state.forget()
        self.state.load(self.request.reads())

    def _working_folder(self) -> str | None:
        """Return `chdir` with any `~` expanded."""
        if not self.request.chdir:
            return None
        return str(self.session.call(remote.files.describe, path=self.request.chdir)["path"])

    def _make_virtualenv(self, working_folder: str | None) -> None:
        command = list(self.request.virtualenv_command)
        if self.request.virtualenv_python:
            command.append(f"-p{self.request.virtualenv_python}")
        if self.request.virtualenv_site_packages:
            command.append("--system-site-packages")
        self.session.run_job(with_umask([*command, str(self.env_folder)], self.request.umask), cwd=working_folder)

    def _variables(self, env: InstalledEnv | None) -> dict[str, str]:
        variables = QUIET_VARIABLES | SLOW_NETWORK_VARIABLES
        if self.request.break_system_packages:
            variables["PIP_BREAK_SYSTEM_PACKAGES"] = "1"
        if env and Version(env.pip.get("pip", "0")) >= Version(_FIRST_PIP_WITH_RAW_PROGRESS):
            variables["PIP_PROGRESS_BAR"] = "raw"
        if self.request.is_for_env_of_inventory:
            variables |= _DEFAULTS_OF_PIP
        return variables

    def _constraints_from_conda(self, env: InstalledEnv | None) -> list[str]:
        """Return the constraints that keep pip to the versions in the env's `conda` list."""
        request = self.request
        if env is None or not request.virtualenv or not request.from_conda:
            return []
        records = self.session.call(remote.env_needs.conda_needs, prefix=request.virtualenv)
        asked_of_pip = [*request.named_specs, *request.version_constraints]
        asked_of_pip += [wheel.name for wheel in request.given_wheels]
        limits = limits_for_pip(request.from_conda, asked_of_pip, with_conda_records(env, records))
        return [str(limit) for limit in limits]

    def _constraints(self, env: InstalledEnv | None) -> list[str]:
        # A wheel's version is held too, or a later requirement could swap it for PyPI's.
        wheel_pins = [f"{wheel.name}=={wheel.version}" for wheel in self.request.given_wheels]
        return [*self.request.version_constraints, *wheel_pins, *self._constraints_from_conda(env)]

    @contextmanager
    def _pip(self) -> Iterator[PipRun]:
        """Give the pip to run, with its env made and its constraints written."""
        request = self.request
        env = request.installed_env(self.state)
        working_folder = self._working_folder()
        if env is None:
            self._make_virtualenv(working_folder)
        elif env.is_venv and "pip" not in env.pip:  # uv makes them without
            self.session.run_job([f"{self.env_folder}/bin/python", "-m", "ensurepip", "--default-pip"])

        with confined_to(self.session, self.env_folder) as confinement:
            variables = self._variables(env) | confinement
            constraints = self._constraints(env)
            # Even an empty file takes the place of one in the account's pip.conf.
            if constraints or self.request.is_for_env_of_inventory:
                constraints_file = f"{confinement['TMPDIR']}/constraints.txt"
                text = without_logins(self.session, "".join(f"{line}\n" for line in constraints))
                self.session.call(remote.files.write, path=constraints_file, content=encode(text.encode()))
                # pip splits this variable at spaces, and takes a URL too.
                variables["PIP_CONSTRAINT"] = (
                    f"file://{quote(constraints_file)}" if " " in constraints_file else constraints_file
                )
            program = request.pip_program(self.env_folder)
            wanted = request.specs(self.state)
            yield PipRun(self.session, program, variables, working_folder, env, wanted, request.umask, self.last_lines)

    def _packages_in_the_way(self, env: InstalledEnv | None, wheels: list[Wheel]) -> list[str]:
        """Return the installed packages that have to be uninstalled before `wheels` and `first` are installed."""
        installed = env.pip if env else {}
        # pip would not replace a package with another build of the same version.
        same_version = [wheel.name for wheel in wheels if installed.get(wheel.name) == wheel.version]
        names = dict.fromkeys([*self.request.replaces, *same_version])
        return [name for name in names if name in installed]

    def _install_ahead_of_the_rest(self, pip: PipRun) -> None:
        """Install the packages that have hashes, and then `wheels` and `first`."""
        request = self.request
        wheels = request.missing_wheels(pip.env)
        is_first_due = bool(wheels or request.unmet(request.first, pip.env))
        is_rest_due = bool(request.unmet(request.name, pip.env) or request.recipes)
        outgoing = self._packages_in_the_way(pip.env, wheels) if is_first_due else []

        with ExitStack() as staging:
            wheel_files = {}
            for wheel in wheels:
                wheel_files[wheel.name] = staging.enter_context(staged(self.session, [wheel.source], wheel.checksum))

            if lines := self._lines_with_hashes(pip.env, wheel_files):
                self._install_with_hashes(pip, lines, outgoing)
                outgoing = []
                self._read_env_again()

            # If nothing depends on the order, `first` is left to the same run of pip as the rest.
            first_needs_own_run = request.first and (outgoing or is_rest_due)
            if is_first_due and (wheel_files or first_needs_own_run):
                self._install_first(pip, list(wheel_files.values()), outgoing)

    def _install_first(self, pip: PipRun, wheel_files: list[str], outgoing: list[str]) -> None:
        options = self.request.options
        packages = [*wheel_files, *self.request.first]
        if outgoing:
            # A failed download must not leave the env with neither the old packages nor the new.
            pip("download", "-d", pip.downloads_folder, *options, *packages)
            pip("uninstall", "-y", *outgoing)
            with suppress(HostError):  # a source package needs the index to build
                pip("install", "--no-index", "--find-links", pip.downloads_folder, *packages)
                return
        pip("install", *options, *packages)

    def _specs_with_hashes(self, env: InstalledEnv | None) -> list[str]:
        """Return the pinned requirements that have hashes, and the locked packages whose hashes pip has to check."""
        request = self.request
        hashes = request.hashes
        # An extra that the resolver has added is no part of what the user's hashes cover.
        candidates = [*map(without_extras, request.first), *request.name]
        specs = [spec for spec in candidates if hashes.covers(spec) and is_pinned(spec)]
        names = {name_of(spec) for spec in specs}
        for name, entry in request.unmet_lock_entries(env).items():
            if hashes.must_be_checked_by_pip(name, entry) and name not in names:
                specs.append(f"{name}=={entry['version']}")
        return specs

    def _lines_with_hashes(self, env: InstalledEnv | None, wheel_files: dict[str, str]) -> list[str]:
        """Return a requirements file's lines for all that has hashes, or none if all of that is installed."""
        hashes = self.request.hashes
        specs = self._specs_with_hashes(env)
        wheel_lines = [hashes.line(path, name) for name, path in wheel_files.items() if hashes.covers(name)]
        if not wheel_lines and env and all(is_met(spec, env) for spec in specs):
            return []
        return wheel_lines + [hashes.line(spec) for spec in specs]

    def _install_with_hashes(self, pip: PipRun, lines: list[str], outgoing: list[str]) -> None:
        request = self.request
        arguments = ["install", *request.options]
        hashes_cover_dependencies = REQUIRE_HASHES in request.extra_args and request.named_specs
        if not hashes_cover_dependencies:
            arguments.append("--no-deps")

        if outgoing:
            # A failed download must not leave the env with neither the old packages nor the new.
            run_with_hashes(pip, ["download", "--no-deps", "-d", pip.downloads_folder, *request.options], lines)
            first_without_hashes = [spec for spec in request.first if not request.hashes.covers(spec)]
            if first_without_hashes:
                pip("download", "-d", pip.downloads_folder, *request.options, *first_without_hashes)
            pip("uninstall", "-y", *outgoing)
            arguments += ["--find-links", pip.downloads_folder]
        run_with_hashes(pip, arguments, lines)
