"""Puts into words what the comparisons have found in a user's shell, home and working folder."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from provision.doctor.failure_text import ALL_REDUCE, CUDA_LIBRARY, files_named, missing_libraries
from provision.doctor.judging import advice, cuda_start
from provision.doctor.judging.advice import Fault
from provision.doctor.readings import (
    BY_CONDA,
    BY_TERMINAL,
    AccountReading,
    Culprit,
    Cure,
    EnvReading,
    Outcome,
    Trial,
)
from provision.model.change import abridged
from provision.model.diagnosis import SHELL_IS_REPLACED, Evidence

_LIMITS = {
    "-v": "virtual memory",
    "-d": "data",
    "-l": "locked memory",
    "-n": "open files",
    "-s": "stack",
    "-u": "processes",
}
_MOST_FILES_NAMED = 2
_OTHER_SHELLS = ("fish", "tcsh", "csh", "ksh", "mksh", "nu", "xonsh", "elvish")
_SETTINGS_FILE = re.compile(r"(\.conf|^/etc/environment):\d+$")  # any other is a script
_FOLDERS_OF_MANY_PROGRAMS = (".cache", ".config", ".local", "share", "lib")  # nobody should move one of these aside


def how_to_remove(origins: Sequence[str], name: str, entry: str = "", prefix: str = "") -> str:
    """Return the remedy for a setting that these places make. `entry` is the one at fault in a list of folders."""
    if not origins:
        return ""
    if BY_CONDA in origins:
        return advice.UNSET_IN_CONDA.format(prefix=shlex.quote(prefix), name=name)
    if BY_TERMINAL in origins:
        return advice.UNSET.format(name=name) if name != "PATH" else ""
    places = " and ".join(origins)
    if entry:
        return advice.REMOVE_ENTRY.format(entry=entry, places=places)
    if all(_SETTINGS_FILE.search(origin) for origin in origins):
        return advice.REMOVE_LINE.format(places=places)
    return advice.REMOVE_SETTING.format(places=places)


def set_where(origins: Sequence[str]) -> str:
    return f" (set in {' and '.join(origins)})" if origins else ""


def how_to_set(account: AccountReading, env: EnvReading | None, name: str, value: str) -> str:
    assignment = f"{name}={shlex.quote(value)}"
    if env and env.conda:
        return advice.SET_IN_CONDA.format(prefix=shlex.quote(env.prefix), assignment=assignment)
    if env and env.installed.is_venv:
        file = f"{env.prefix}/bin/activate"
        return advice.SET_IN_FILE.format(assignment=assignment, file=file, then="activate the env again")
    return advice.SET_IN_FILE.format(assignment=assignment, file=f"~/.{account.tried_shell}rc", then="log in again")


def _files_taken_from(folder: str, outcome: Outcome) -> list[str]:
    """Return the modules and libraries that the failed check took from a folder, the most telling first."""
    named = files_named(outcome)
    libraries = [path for path in outcome.looked_up.values() if path]
    cuda_libraries = [path for path in libraries if CUDA_LIBRARY.match(posixpath.basename(path))]
    inside = re.compile(re.escape(folder.rstrip("/")) + r"/([^/]+|[^/]+/__init__\.py)")
    paths = [
        path for path in (*named, *outcome.modules.values(), *cuda_libraries, *libraries) if inside.fullmatch(path)
    ]
    return list(dict.fromkeys(paths))


def _variable_fault(culprit: Culprit, outcome: Outcome, prefix: str) -> Fault:
    name, value = culprit.name, culprit.value
    remedy = how_to_remove(culprit.origins, name, value if culprit.is_one_entry else "", prefix)
    subject = f"{name} has {value}" if culprit.is_one_entry else f"{name}={value}"
    subject += set_where(culprit.origins)
    taken = _files_taken_from(value.strip(":"), outcome) if value.startswith("/") else []
    if taken and "/stubs/" in taken[0]:
        return Fault(f"{subject}, so {taken[0]} is loaded, a stub that is only for linking", remedy)
    if taken:
        return Fault(
            f"{subject}, so {' and '.join(taken[:_MOST_FILES_NAMED])} is loaded in place of the right one", remedy
        )
    if name == "CUDA_VISIBLE_DEVICES" and re.search(r"(?i)no (CUDA|GPU)|NO_DEVICE|INVALID_DEVICE", outcome.failure):
        return Fault(f"{subject} hides every GPU", remedy)
    return Fault(subject, remedy)


def _home_fault(culprit: Culprit) -> Fault:
    if not culprit.value:
        return Fault("the home itself is at fault, as when it is full or cannot be written to")
    if posixpath.basename(culprit.value) in _FOLDERS_OF_MANY_PROGRAMS:
        return Fault(f"{culprit.value} is at fault, as when it is full or belongs to another account")
    return Fault(
        f"{culprit.value}, in the home, is at fault", advice.MOVE_ASIDE.format(path=shlex.quote(culprit.value))
    )


def _culprit_fault(culprit: Culprit, outcome: Outcome, account: AccountReading, env: EnvReading | None) -> Fault:
    prefix = env.prefix if env else ""
    where = set_where(culprit.origins)
    if culprit.kind == "variable":
        return _variable_fault(culprit, outcome, prefix)
    if culprit.kind == "limit":
        cause = f"`ulimit {culprit.name}` limits the {_LIMITS[culprit.name]} to {culprit.value}{where}"
        return Fault(cause, how_to_remove(culprit.origins, ""))
    if culprit.kind == "alias":
        cause = f"`python` is an alias or a function{where} that starts {culprit.value}, and not the env's Python"
        return Fault(cause, how_to_remove(culprit.origins, ""))
    if culprit.kind == "python":
        folder = posixpath.dirname(culprit.value)
        cause = f"`python` is {culprit.value}, since PATH has {folder}{where} before the env's own folder"
        return Fault(cause, how_to_remove(culprit.origins, "PATH", folder))
    if culprit.kind == "home":
        return _home_fault(culprit)
    if culprit.kind == "folder":
        taken = [path.removesuffix("/__init__.py") for path in _files_taken_from(culprit.value, outcome)]
        if not taken:
            return Fault(f"something in the working folder, {culprit.value}, is at fault")
        cause = f"{taken[0]}, in the working folder, is imported in place of the real module of that name"
        return Fault(cause, advice.MOVE_ASIDE.format(path=shlex.quote(taken[0])))

    paths = [*files_named(outcome), *outcome.modules.values()]
    copies = dict.fromkeys(re.findall(r"(?m)^.*/\.local/lib/[^/]+/site-packages/[^/\n]+", "\n".join(paths)))
    hiding = " and ".join(list(copies)[:_MOST_FILES_NAMED]) or "a package in ~/.local"
    cause = f"{hiding}, from `pip install --user`, hides the env's own"
    return Fault(cause, how_to_set(account, env, "PYTHONNOUSERSITE", "1"))


def _cure_fault(cure: Cure, trial: Trial, account: AccountReading, env: EnvReading | None, evidence: Evidence) -> Fault:
    failure = trial.outcome.failure
    if not cure.name:
        cause = f"{failure}. It works by itself, and fails once the env's other framework has loaded its own libraries"
        return Fault(cause, advice.SEPARATE_FRAMEWORKS)
    remedy = how_to_set(account, env, cure.name, cure.value)
    first = cure.value.split(":")[0]
    if cure.name == "NCCL_P2P_DISABLE":
        return Fault(f"{cuda_start.peer_fault(evidence, failure).cause}. It works with {cure.name}=1", remedy)
    if ALL_REDUCE in failure:
        return Fault(f"{failure}. NCCL works with {cure.name}={cure.value}, so what that avoids is at fault", remedy)
    if cure.name == "LD_PRELOAD":
        return Fault(f"{failure}. It works when {first} is loaded first", remedy)
    if missing := missing_libraries(trial.outcome):
        return Fault(f"{failure}. {', '.join(missing)} is installed, but the loader does not find it", remedy)
    taken = [path for path in files_named(trial.outcome) if ".so" in path and not (env and path.startswith(env.prefix))]
    other = taken[0] if taken else "a copy outside the env"
    return Fault(f"{failure}. The loader takes {other}; it works with the env's own, in {first}", remedy)


def proven_fault(trial: Trial, account: AccountReading, env: EnvReading | None, evidence: Evidence) -> Fault | None:
    """Return the fault if an experiment has shown it."""
    if trial.is_intermittent:
        return Fault(f"{trial.outcome.failure}. It passed when it was tried again, so the fault comes and goes")
    if trial.cure:
        return _cure_fault(trial.cure, trial, account, env, evidence)
    if not trial.culprits:
        return None
    faults = [_culprit_fault(culprit, trial.outcome, account, env) for culprit in trial.culprits]
    causes = "; and ".join(fault.cause for fault in faults)
    remedies = "; and ".join(dict.fromkeys(fault.remedy for fault in faults if fault.remedy))
    return Fault(f"{causes}. It works without that, and fails with it: {trial.outcome.failure}", remedies)


def stopped_login_fault(account: AccountReading) -> Fault:
    shell = account.shell
    if shell.error:
        return Fault(f"not checked, since its shell does not start: {shell.error}")
    place = shell.stops_at or "a start-up file"
    if shell.waits:
        return Fault(f"not checked, since a login does not get past {place}, which may wait for an answer")
    if shell.errexit_at:
        cause = f"`set -e` in {shell.errexit_at} ends every login, since the command in {place} fails"
        return Fault(cause, advice.REMOVE_SETTING.format(places=shell.errexit_at))
    goes_on_to_zsh = shell.next_shell == "zsh" and account.own_shell != "zsh"
    template = advice.CHANGE_TO_ZSH_OR_GUARD if goes_on_to_zsh else advice.GUARD_EXEC
    remedy = template.format(account=shlex.quote(account.name), shell=account.tried_shell.upper(), place=place)
    return Fault(f"{SHELL_IS_REPLACED}, in {place}", remedy)


def untried_part_of_login(account: AccountReading) -> Fault | None:
    """Return what a person's login would run that doctor's own login did not, if there is such a thing."""
    if account.own_shell in _OTHER_SHELLS:
        return Fault(f"its shell is {account.own_shell}, whose start-up files were not tried; all was tried in bash")

    for line in account.terminal_lines:
        if line.shell:
            cause = f"in a terminal, {line.place} may go on to {line.shell}; all was tried in {account.tried_shell}"
            remedy = advice.CHANGE_TO_ZSH.format(account=shlex.quote(account.name)) if line.shell == "zsh" else ""
            return Fault(cause, remedy)

    settings = [f"{line.place} sets {line.variable}" for line in account.terminal_lines]
    if not settings:
        return None
    cause = f"whether {abridged(settings, _MOST_FILES_NAMED)} depends on a terminal, and all was tried without one"
    return Fault(cause, advice.TRY_IN_A_TERMINAL)


def profile_fault(account: AccountReading) -> Fault:
    file = account.profile_skips_bashrc
    cause = f"a login reads {file}, which does not read ~/.bashrc, so it lacks conda or nvcc"
    return Fault(cause, advice.READ_BASHRC.format(file=file))


def activation_fault(account: AccountReading, env: EnvReading) -> Fault | None:
    """Return why the env cannot be activated as its user would do it, if it cannot."""
    shell = env.by_name
    if shell is None:
        return None
    if not env.conda:
        former = shell.variables.get("VIRTUAL_ENV")
        if not former:
            return Fault(f"{env.prefix}/bin/activate fails: {shell.error}")
        cause = f"this virtualenv was made at {former}, and its scripts still lead there"
        return Fault(cause, advice.MOVE_VENV_BACK.format(prefix=shlex.quote(env.prefix), former=shlex.quote(former)))

    if account.profile_skips_bashrc:
        return profile_fault(account)
    if "CONDA_EXE" not in shell.variables or re.search(r"conda init|command not found", shell.error):
        if error := account.shell.syntax_error:  # conda's lines may be there, and never be reached
            return Fault(f"`conda activate` does not work, and a start-up file is read only as far as {error}")
        cause = f"`conda activate` does not work in a login shell, since no start-up file sets conda up: {shell.error}"
        return Fault(cause, advice.INIT_CONDA.format(conda=shlex.quote(env.conda), shell=account.tried_shell))
    in_shell = shell.variables["CONDA_EXE"].removesuffix("/bin/conda")
    if in_shell == env.conda and "CondaError" not in shell.error and "NotFound" not in shell.error:
        return Fault(f"`conda activate {env.label}` fails: {shell.error}")
    cause = f"`conda activate {env.label}` does not find {env.prefix}"
    if in_shell != env.conda:
        cause += f": there are two condas, and the login shell has {in_shell}, but the env belongs to {env.conda}"
    if env.prefix == env.conda:  # the name `base` can mean only the shell's own
        return Fault(cause)
    return Fault(cause, advice.ADD_ENVS_FOLDER.format(folder=shlex.quote(posixpath.dirname(env.prefix))))
