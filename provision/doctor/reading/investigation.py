"""Runs a check as its user would, and if it fails, finds out by experiment what makes the difference."""

import json
import posixpath
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from provision import remote
from provision.doctor.failure_text import ALL_REDUCE
from provision.doctor.reading.checks import FRAMEWORK_SCRIPT, OTHER_FRAMEWORKS_ARGUMENT
from provision.doctor.reading.compare import Comparison
from provision.doctor.reading.cures import variables_to_try
from provision.doctor.reading.shell import NO_START_UP_FILES, Login, Trace
from provision.doctor.reading.trials import Place, Surroundings, find_files, run_trial
from provision.doctor.readings import BY_CONDA, Culprit, Cure, Outcome, Trial
from provision.model.secrets import mask
from provision.resources.system.check_task import Check
from provision.transport.session import AgentSession

_STATUS_TIMED_OUT = 124
_SECONDS_AFTER_A_HANG = 60


class Investigation:
    """One check in one place, with the experiments that follow if it fails."""

    def __init__(self, session: AgentSession, login: Login, place: Place, check: Check) -> None:
        self.session = session
        self.login = login
        self.place = place
        self.check = check
        self.users = Surroundings.of(place.shell, place.users_python)

    def run(self, subject: str) -> Trial:
        outcome = run_trial(self.session, self.check, self.users)
        if not outcome.failure:
            return Trial(subject, outcome)

        # What hangs does so each time, so it gets fewer and shorter tries.
        is_all_reduce = ALL_REDUCE in outcome.failure
        if outcome.exit_status == _STATUS_TIMED_OUT:
            self.check = replace(self.check, timeout=_SECONDS_AFTER_A_HANG)
        elif not is_all_reduce:
            again = run_trial(self.session, self.check, self.users, traces_loader=True)
            if not again.failure:
                return Trial(subject, outcome, is_intermittent=True)
            outcome = again
        culprits = self._culprits(is_all_reduce)
        cure = None if culprits else self._cure(outcome)
        return Trial(subject, outcome, tuple(self._with_origins(culprit) for culprit in culprits), cure)

    def _passes(self, surroundings: Surroundings, check: Check | None = None) -> bool:
        return not run_trial(self.session, check or self.check, surroundings).failure

    def _clean_surroundings(self, activation: str) -> Surroundings:
        """Return those of a shell that has read no start-up file, with an empty home."""
        shell = self.login.read_bash(NO_START_UP_FILES, activation)
        place = self.place
        # A Python that is no env may well have its framework in ~/.local.
        clean = Surroundings(place.own_python, shell.variables, "/", shell.limits, not place.prefix, home_entries=())
        clean = clean.with_variable("PYTHONUSERBASE", shell.variables["HOME"] + "/.local")
        if place.prefix and not activation:
            clean = clean.with_variable("PATH", f"{place.prefix}/bin:{shell.variables['PATH']}")
        return clean

    def _culprits(self, is_all_reduce: bool) -> list[Culprit]:
        def entries_in_home(folder: str) -> list[str]:
            return self.session.call(remote.trials.entries_in_home, folder=folder)

        # The clean surroundings name the user site's place, so that it does not move with their home.
        user_base = self.users.variables.get("PYTHONUSERBASE") or self.users.variables.get("HOME", "") + "/.local"
        comparison = Comparison(self.users.with_variable("PYTHONUSERBASE", user_base), self._passes, entries_in_home)
        if is_all_reduce:
            return comparison.among_suspects("NCCL_")
        # First the env's own Python alone, and then with what its activation sets, which it may need.
        for activation in dict.fromkeys(["", self.place.plain_activation]):
            clean = self._clean_surroundings(activation)
            if self._passes(clean):
                return comparison.against(clean)
        return replace(comparison, users=self.users).among_suspects()

    def _cure(self, outcome: Outcome) -> Cure | None:
        argv = list(self.check.argv)
        if self.check.script == FRAMEWORK_SCRIPT and argv[OTHER_FRAMEWORKS_ARGUMENT]:
            argv[OTHER_FRAMEWORKS_ARGUMENT] = ""
            if self._passes(self.users, replace(self.check, argv=tuple(argv))):
                return Cure()
        for cure in variables_to_try(outcome, self.place, self.users, partial(find_files, self.session)):
            if self._passes(self.users.with_variable(cure.name, cure.value)):
                return cure
        return None

    @cached_property
    def _trace(self) -> Trace:
        return self.login.trace(self.place.activation)

    def _is_set_by_conda(self, name: str) -> bool:
        """Return whether `conda env config vars` has set a variable. conda's own script then seems to be its origin."""
        for file in self.login.files([f"{self.place.prefix}/conda-meta/state"]):
            with suppress(ValueError, AttributeError):
                return name in json.loads(file.text).get("env_vars", {})
        return False

    def _with_origins(self, culprit: Culprit) -> Culprit:
        origins: tuple[str, ...] = ()
        if culprit.kind == "variable" and self._is_set_by_conda(culprit.name):
            origins = (BY_CONDA,)
        elif culprit.kind == "variable":
            origins = self._trace.origins_of(culprit.name, culprit.value)
        elif culprit.kind == "limit":
            origins = self._trace.places_of(rf"ulimit .*-\w*{culprit.name[1]}")
        elif culprit.kind == "python" and self.place.shell.python_alias:
            return replace(culprit, kind="alias", origins=self._trace.places_of("alias '?python="))
        elif culprit.kind == "python":
            origins = self._trace.origins_of("PATH", posixpath.dirname(culprit.value))
        value = mask(f"{culprit.name}={culprit.value}").partition("=")[2]  # the name may show that it is a secret
        return replace(culprit, value=value, origins=origins)
