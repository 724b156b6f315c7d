"""Activates one env as its user would, and tries it."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from provision import remote
from provision.doctor.failure_text import CUDA_LIBRARY, files_named
from provision.doctor.reading import checks
from provision.doctor.reading.cures import wheel_library_folders
from provision.doctor.reading.investigation import Investigation
from provision.doctor.reading.pythons import Python
from provision.doctor.reading.shell import TELLING_VARIABLES, Login, ShellState
from provision.doctor.reading.trials import Place
from provision.doctor.readings import PACKAGES, Damage, EnvReading, Inspection, Outcome, Owner, SharedFile, Shell, Trial
from provision.facts.envs import python_packages
from provision.resources.system.check_task import Check, activation
from provision.transport.calls import Call
from provision.transport.session import AgentSession

# In a script's first line, or in its second where the path is long or has a space.
_INTERPRETER = re.compile(r"""(?m)^(?:#!|'''exec' ["']?)(/[^"'\n]*/python[\d.]*)""")
_LIBDEVICE = "lib/python*/site-packages/nvidia/*/nvvm/libdevice/libdevice.10.bc"


class EnvExaminer:
    """`prepare` needs no GPU, so it can run beside other work. `try_out` must have the cards to itself."""

    def __init__(
        self, session: AgentSession, login: Login, python: Python, declared: Sequence[Check], reading: EnvReading
    ) -> None:
        self.session = session
        self.login = login
        self.python = python
        self.declared = declared
        self.reading = reading
        self.place: Place | None = None

    @cached_property
    def _sites(self) -> list[str]:
        python = self.python
        if python.is_env:
            return self.session.call(remote.envs.site_folders, prefix=python.prefix)
        return list(python.import_path[::-1])

    @cached_property
    def is_worth_trying(self) -> bool:
        """Whether the env is asked for, or has a framework or a package that is built on one."""
        needs = self.session.call(remote.env_needs.needs_in, sites=self._sites)
        requires = {name: tuple(needs[folder]["requires"]) for folder in needs for name in python_packages([folder])}
        installed = replace(self.python.installed, requires=requires)
        self.reading = replace(self.reading, installed=installed)
        return bool(self.reading.is_required or checks.frameworks_in(installed) or checks.packages_to_import(installed))

    @property
    def typed_activation(self) -> str:
        """What a user types to activate the env, followed by a test that it has led to this one."""
        python = self.python
        folder = shlex.quote(python.prefix)
        if not python.conda:
            return f'{activation(None, python.prefix)} && [ "$VIRTUAL_ENV" -ef {folder} ]'
        typed = activation(python.label, None)
        if not self.reading.is_required:
            typed = f"{{ {typed} || micromamba activate {shlex.quote(python.label)} 2>/dev/null; }}"
        return f'{typed} && [ "$CONDA_PREFIX" -ef {folder} ]'

    def prepare(self, login_shell: ShellState) -> None:
        """Activate the env, if there is anything to try in it."""
        if not self.is_worth_trying:
            return
        is_on_the_path = login_shell.programs.get("python") == f"{self.python.prefix}/bin/python"
        if is_on_the_path and not login_shell.has_conda and not self.declared:  # as in many images
            python = login_shell.programs["python"]
            self.place = Place(login_shell, python, python, self.python.prefix, sites=self._sites)
        elif self.python.is_env:
            self._activate()
        else:
            python = login_shell.programs["python3"]
            self.place = Place(login_shell, python, python, sites=self._sites)
        if self.place:
            shell = self.place.shell
            inspection = self._inspect(None)
            self.reading = replace(
                self.reading, shell=shell.for_readings(), pip_runs_in=self._python_of_pip(shell), inspection=inspection
            )

    def _activate(self) -> None:
        python = self.python
        typed = plain = self.typed_activation
        if python.conda:
            by_conda = f". {shlex.quote(python.conda)}/etc/profile.d/conda.sh && {activation(python.prefix, None)}"
            plain = f"{{ {by_conda} || export PATH={shlex.quote(python.prefix)}/bin:$PATH; }}"

        shell = self.login.read(typed)
        if shell.error:
            self.reading = replace(self.reading, by_name=shell.for_readings())
            if self.reading.is_required or not python.conda:
                return
            typed = plain  # its user may well activate it so
            shell = self.login.read(typed)
        if shell.is_up and not shell.error:
            own_python = f"{python.prefix}/bin/python"
            users_python = shell.python_alias or shell.programs.get("python", own_python)
            self.place = Place(shell, users_python, own_python, python.prefix, typed, plain, self._sites)

    def _python_of_pip(self, shell: ShellState) -> str:
        for file in self.login.files([shell.programs["pip"]] if "pip" in shell.programs else []):
            first_lines = "\n".join(file.printable_text.splitlines()[:2])
            if interpreter := _INTERPRETER.search(first_lines):
                return interpreter[1]
        return ""

    def _checks(self, gpus: int, capabilities: Sequence[str]) -> list[tuple[str, Check]]:
        """Return each check with its subject: the inventory's, and one for whatever else is installed."""
        account = self.session.account
        prefix = self.python.prefix
        installed = self.reading.installed
        by_subject = {}
        frameworks = checks.frameworks_in(installed)
        for name in frameworks:
            others = [other for other in frameworks if other != name]
            by_subject[name] = checks.framework_check(account, prefix, installed, name, others, gpus)
        packages = checks.packages_to_import(installed) if self.python.is_env else []
        if packages or installed.ours:
            by_subject[PACKAGES] = checks.import_check(account, prefix, capabilities, packages)
        for check in self.declared:
            by_subject[check.argv[0] if check.script == checks.FRAMEWORK_SCRIPT else PACKAGES] = check
        return sorted(by_subject.items(), key=lambda item: item[0] == PACKAGES)

    def try_out(self, gpus: int, capabilities: Sequence[str]) -> None:
        """Run the env's checks, up to the first that fails."""
        if not self.place:
            return
        trials: list[Trial] = []
        for subject, check in self._checks(gpus, capabilities):
            trial = Investigation(self.session, self.login, self.place, check).run(subject)
            trials.append(trial)
            if trial.outcome.failure:
                self.reading = replace(self.reading, inspection=self._inspect(trial.outcome))
                break
        self.reading = replace(self.reading, trials=tuple(trials), shell=self._shell_with_origins(trials))

    def _shell_with_origins(self, trials: Sequence[Trial]) -> Shell:
        """Return the env's shell, with the origins of the telling variables and of the folders that gave libraries."""
        assert self.place
        shell = self.place.shell
        wanted = {name: (name, shell.variables[name]) for name in TELLING_VARIABLES if name in shell.variables}
        libraries = [path for trial in trials for path in trial.outcome.libraries]
        for folder in filter(None, shell.variables.get("LD_LIBRARY_PATH", "").split(":")):
            real_folder = self.session.call(remote.env_inspection.real_paths, paths=[folder])[0]
            is_used = any(posixpath.dirname(path) == real_folder for path in libraries)
            if is_used and not self.place.holds(real_folder + "/"):
                wanted[real_folder] = ("LD_LIBRARY_PATH", folder)
        if not wanted:
            return shell.for_readings()
        trace = self.login.trace(self.place.activation)
        return shell.for_readings({key: trace.origins_of(name, part) for key, (name, part) in wanted.items()})

    def _inspect(self, failed: Outcome | None) -> Inspection:
        prefix = self.python.prefix
        paths = []
        if failed:
            paths = [*files_named(failed), *filter(None, failed.looked_up.values()), *failed.modules.values()]
        library_folders = [f"{prefix}/lib", *wheel_library_folders(self._sites)]
        calls = [
            Call(remote.env_inspection.inspect, prefix=prefix, sites=self._sites, paths=paths, thorough=bool(failed)),
            Call(remote.env_inspection.files_named, folders=library_folders, names=["lib[cn][uvc]*.so.*"]),
            Call(remote.env_inspection.files_named, folders=[prefix], names=[_LIBDEVICE]),
            Call(remote.env_inspection.lacks_python_headers, prefix=prefix),
            Call(remote.env_inspection.forbids_programs, path=prefix),
            Call(remote.env_inspection.real_paths, paths=[f"{prefix}/bin/python3"]),
        ]
        found, libraries, libdevice, lacks_headers, is_noexec, [real_python] = self.session.ask_all(calls)
        cuda_libraries = [path for path in libraries if CUDA_LIBRARY.match(path.rpartition("/")[2])]
        return Inspection(
            shared=tuple(SharedFile(Owner(*first), Owner(*second), path) for first, second, path in found["shared"]),
            owners={path: Owner(*package) for path, package in found["owners"].items()},
            damaged=tuple(Damage(Owner(*package), *details) for package, *details in found["damaged"]),
            own_files=(*cuda_libraries, *libdevice),
            lacks_python_headers=lacks_headers,
            forbids_programs=is_noexec,
            real_python=real_python,
        )
