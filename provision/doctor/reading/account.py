"""Examines one account: its login shell, its toolkits, pip's settings, and its envs."""

import posixpath
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from provision.doctor.reading import account_tools, checks
from provision.doctor.reading.account_envs import EnvFinder, Scope
from provision.doctor.reading.building import try_building
from provision.doctor.reading.checks import DeclaredChecks
from provision.doctor.reading.dialects import BASH, PROFILES
from provision.doctor.reading.env import EnvExaminer
from provision.doctor.reading.investigation import Investigation
from provision.doctor.reading.login_checks import LoginChecks
from provision.doctor.reading.pip_settings import read_pip_settings
from provision.doctor.reading.pythons import Python, python_of_shell
from provision.doctor.reading.shell import NEW_TERMINAL, SECONDS_TO_FIND_A_WAIT, Login, ShellState
from provision.doctor.reading.terminal_lines import shell_started_by, untried_lines
from provision.doctor.reading.trials import Place
from provision.doctor.readings import CUDA, AccountReading, Outcome, Shell, Trial
from provision.engine.host import Host
from provision.facts.evidence import read_device_nodes
from provision.model.diagnosis import DeviceNode
from provision.model.facts import Account, Facts

_PARALLEL_SHELLS = 4
_TURNS_ON_ERREXIT = r"set (-\w*e|.*-o errexit)|setopt .*err_?exit"
_ENDS_THE_SHELL = re.compile(r"exec |exit\b|logout\b")


class AccountExaminer:
    """`prepare` comes first. The other steps can then run side by side, but `try_out` must have the cards to itself."""

    def __init__(self, host: Host, facts: Facts, account: Account, declared: DeclaredChecks, scope: Scope) -> None:
        self.host = host
        self.facts = facts
        self.account = account
        self.scope = scope
        self.session = host.session().as_account(account.name)
        self.login = Login(host, account, scope.starts_in_terminal and account.name == facts.login)
        self.finder = EnvFinder(host, facts, account, declared, scope)
        self.shell = ShellState()
        self.envs: list[EnvExaminer] = []
        self._pythons: list[Python] = []  # also those that are not to be examined
        self._settings = AccountReading(account.name)
        self._builds: dict[str, Outcome | None] = {}  # by the env's folder, and under "" for the login shell
        self._cuda: Trial | None = None
        self._device_nodes: tuple[DeviceNode, ...] = ()

    @property
    def reading(self) -> AccountReading:
        envs = tuple(replace(env.reading, compiling=self._builds.get(env.python.prefix)) for env in self.envs)
        return replace(
            self._settings,
            own_shell=posixpath.basename(self.account.shell),
            envs=envs,
            compiling=self._builds.get(""),
            cuda=self._cuda,
            device_nodes=self._device_nodes,
        )

    def prepare(self, registered_envs: Sequence[str], login_checks: LoginChecks) -> None:
        """Log in, and find and activate the envs."""
        with ThreadPoolExecutor(_PARALLEL_SHELLS) as pool:
            virtualenvs = pool.submit(self.finder.virtualenvs, self.login)
            self._pythons = self.finder.conda_envs(registered_envs)
            self.envs = self.finder.examiners_of(self._pythons, self.login)
            self._log_in(login_checks, pool)
            if not self.shell.is_up:
                return

            others = virtualenvs.result()
            of_shell = python_of_shell(self.session, self.shell, self.facts.arch)
            if of_shell and all(of_shell.prefix != python.prefix for python in self._pythons + others):
                others.append(of_shell)
            self._pythons += others
            self.envs += self.finder.examiners_of(others, self.login)
            list(pool.map(lambda env: env.prepare(self.shell), self.envs))

    def _log_in(self, login_checks: LoginChecks, pool: ThreadPoolExecutor) -> None:
        activations = [env.typed_activation for env in self.envs if env.is_worth_trying]
        if self.login.starts_in_terminal:
            # The inventory's checks are of a new login, which must not get from the terminal what it lacks.
            new_login = Login(self.host, self.account, starts_in_terminal=False)
            running = pool.submit(new_login.run_side_by_side, login_checks.scripts)
            self.shell, _ = self.login.read_with(activations, [])
            outputs = running.result()
        else:
            self.shell, outputs = self.login.read_with(activations, login_checks.scripts)
        login_checks.take_outputs(outputs)

    def read_settings(self) -> None:
        """Read the account's compilers, its folders, pip's settings, and the start-up lines that matter."""
        session = self.session
        shell = self.shell
        if not shell.is_up:
            self._settings = AccountReading(self.account.name, self._stopped_shell())
            return

        compilers = account_tools.nvcc_versions(session, shell, [env.reading for env in self.envs])
        missing_envs = self.finder.missing([python.label for python in self._pythons])
        settings = AccountReading(
            self.account.name,
            shell=account_tools.shell_with_toolkit_lines(self.login, shell, self.facts, compilers),
            profile_skips_bashrc=self._profile_that_skips_bashrc(),
            compilers=compilers,
            gcc=account_tools.gcc_version(session, shell),
            cudnn_files=account_tools.cudnn_files(session, shell, compilers),
            pip_settings=read_pip_settings(self.login, shell),
            env_names=tuple(python.label for python in self._pythons if python.is_env) if missing_envs else (),
            missing_envs=missing_envs,
            terminal_lines=untried_lines(self.login, session, shell),
        )
        tmpdir = shell.variables.get("TMPDIR", "")
        self._settings = account_tools.with_scratch_folders(settings, session, self.account.home, tmpdir)

    def _stopped_shell(self) -> Shell:
        """Return the login shell that has not come up, with where and how it stops."""
        shell = self.shell.for_readings()
        trace = self.login.trace(seconds=SECONDS_TO_FIND_A_WAIT)
        if not trace.commands:
            return shell
        place, command = trace.commands[-1]
        errexit_places = trace.places_of(_TURNS_ON_ERREXIT)
        errexit_at = ""
        if errexit_places and not _ENDS_THE_SHELL.match(command):
            errexit_at = errexit_places[-1]
        return replace(shell, stops_at=place, next_shell=shell_started_by(command), errexit_at=errexit_at)

    def _profile_that_skips_bashrc(self) -> str:
        """Return the login's start-up file, if a terminal that reads .bashrc has conda or nvcc and a login has not."""
        lacks_conda = not self.shell.has_conda and any(env.python.conda for env in self.envs)
        lacks_nvcc = "nvcc" not in self.shell.programs and bool(self.facts.toolkits)
        if self.login.dialect != BASH or not (lacks_conda or lacks_nvcc):
            return ""
        terminal = self.login.read_bash(NEW_TERMINAL)
        if not (lacks_conda and terminal.has_conda) and not (lacks_nvcc and "nvcc" in terminal.programs):
            return ""
        for profile in PROFILES:
            if self.login.files([profile]):
                return self.account.expanded(profile)
        return self.account.expanded(PROFILES[-1])

    def try_building(self, capabilities: Sequence[str]) -> None:
        """Build with the login shell's compilers, and with those of each env that has others. This needs no GPU."""
        self._builds[""] = try_building(self.session, self.shell, capabilities)
        for env in self.envs:
            if env.place and env.place.shell.compilers != self.shell.compilers:
                self._builds[env.python.prefix] = try_building(self.session, env.place.shell, capabilities)

    def try_out(self, gpus: int, capabilities: Sequence[str]) -> bool:
        """Start CUDA in the login shell, and then try each env. Return whether all went well."""
        if not self.shell.is_up:
            return False
        if gpus:
            python = self.host.agent.python
            place = Place(self.shell, python, python)
            self.host.announce(f"checking {self.account.name}'s login shell")
            check = checks.cuda_opens_check(self.account.name)
            self._cuda = Investigation(self.session, self.login, place, check).run(CUDA)
            if self._cuda.outcome.failure:  # every env would fail in the same way
                self._device_nodes = read_device_nodes(self.host.agent, self.account.name)
                return False
        for env in self.envs:
            if env.place:
                self.host.announce(f"checking {env.reading.label}")
            env.try_out(gpus, capabilities)
            has_failed = any(trial.outcome.failure for trial in env.reading.trials)
            if has_failed and self.scope.only_declared:
                return False
        return True
