"""Turns the readings of one host into its diagnosis."""

import posixpath
import re
from collections.abc import Iterator

from provision.doctor.failure_text import CUDA_LIBRARY
from provision.doctor.judging import advice, card_health, chain, cuda_start, surroundings, toolkits
from provision.doctor.judging.advice import APPLY, Fault
from provision.doctor.judging.env_causes import fault_in_env
from provision.doctor.judging.env_notes import env_notes
from provision.doctor.judging.host_notes import host_notes, package_notes, scarcities
from provision.doctor.judging.links import NOT_PROVEN, broken, link_of, note, unknown, unproven
from provision.doctor.judging.packages import Failure, in_env
from provision.doctor.judging.pip_notes import pip_faults
from provision.doctor.readings import PACKAGES, AccountReading, EnvReading, NamedCheck, Readings
from provision.model.diagnosis import Diagnosis, Link, Verdict
from provision.model.settings import CPU
from provision.resources.vanished import INCOMPLETE_LOCK_HINT
from provision.stack.frameworks.registry import FRAMEWORKS, framework_packages
from provision.stack.impact import installed_frameworks
from provision.stack.nvidia.cards import identify
from provision.stack.tables import Tables

# The failures of the inventory's checks which say that the host is not as the inventory has it.
_DRIFT = re.compile(
    r"is not installed|is asked for$|there is no env|No such file or directory|: (command )?not found|is not set$"
    r"|it leads to|has a power limit of|is in the compute mode|the output is: (Python \d|.*release \d)|No such kernel"
)
_LOST_FILES = re.compile(r"(?P<name>\S+) has lost \d+ of its files")
_ALSO_SHOWN_WHEN_LOADED = re.compile(r"numpy|lib(stdc\+\+|nvidia-ml)\.")


class Judge:
    def __init__(self, readings: Readings, tables: Tables) -> None:
        self.readings = readings
        self.tables = tables
        self.facts = readings.facts
        self.evidence = readings.evidence
        self.cards = [identify(tables, gpu) for gpu in self.facts.gpus]
        self.has_gpu = readings.cards is not None

    def diagnosis(self) -> Diagnosis:
        readings = self.readings
        links = self._host_links()
        # With no card to use, frameworks were tried on the CPU. That would be no comfort if there should be one.
        for account in readings.accounts if links[0].status != "broken" else ():
            links += self._account_links(account)
        for name in readings.unread_accounts:
            links.append(unproven(f"shell ({name})", "that needs sudo, and the account"))
        if readings.why_no_checks:
            links.append(unproven("inventory", f"its checks were not run, since {readings.why_no_checks}"))
        has_no_cuda = readings.cards and readings.cards.failure  # then most of the other checks only fail with it
        for check in () if has_no_cuda else readings.other_checks:
            links += self._other_check_links(check)
        links += host_notes(self.facts, self.evidence)
        links += package_notes(self.facts)
        return Diagnosis(links, self._verdict(links), self._cuda(), toolkits.cudnn_versions(readings), self._loaded())

    def _envs(self) -> Iterator[tuple[str, EnvReading]]:
        for account in self.readings.accounts:
            for env in account.envs:
                yield self._name_of(account, env), env

    def _name_of(self, account: AccountReading, env: EnvReading) -> str:
        name = f"env {env.label}" if env.conda else env.label
        return f"{name} ({account.name})" if len(self.facts.accounts) > 1 else name

    def _verdict(self, links: list[Link]) -> Verdict:
        if any(link.status == "broken" for link in links):
            return "broken"
        if any(link.evidence.startswith(NOT_PROVEN) for link in links):
            return "unproven"
        if any(link.status == "note" for link in links):
            return "notes"
        has_computed = any(trial.subject in FRAMEWORKS for _, env in self._envs() for trial in env.trials)
        return "healthy" if has_computed else "no_framework"

    def _host_links(self) -> list[Link]:
        card = chain.card_link(self.facts, self.evidence, self.cards, self.readings.wants_gpu)
        if card.status != "ok":
            return [card]
        links = [card, *chain.driver_links(self.readings, self.cards)]
        if links[-1].status == "broken" and links[-1].name == card.name:
            return links[-1:]
        if self.readings.cards and self.readings.cards.failure:
            return links
        links += [note("hardware", fault) for fault in card_health.health_faults(self.evidence)]
        links += [note("card", fault) for fault in card_health.restrictions(self.evidence)]
        return links + list(toolkits.toolkit_links(self.readings, self.tables))

    def _account_links(self, account: AccountReading) -> Iterator[Link]:
        name = f"shell ({account.name})"
        if not account.shell.is_up:
            yield broken(name, surroundings.stopped_login_fault(account))
            return
        if account.cuda and account.cuda.outcome.failure:
            fault = surroundings.proven_fault(account.cuda, account, None, self.evidence)
            fault = fault or cuda_start.node_fault(self.facts, account.device_nodes, account.name)
            yield broken(name, fault or unknown(account.cuda.outcome.failure))
        elif account.cuda:
            yield link_of(name, account.cuda.outcome)
        if untried := surroundings.untried_part_of_login(account):
            yield unproven(name, untried.cause, untried.remedy)
        if account.profile_skips_bashrc and not any(env.by_name for env in account.envs):
            yield note(name, surroundings.profile_fault(account))
        if self.has_gpu:
            yield from (note(name, fault) for fault in toolkits.compiler_faults(account, self.readings, self.cards))
        yield from (note(name, fault) for fault in scarcities(account, self.evidence))
        yield from (note(f"pip ({account.name})", fault) for fault in pip_faults(account))

        for label, is_declared in account.missing_envs.items():
            there = ", ".join(account.env_names)
            cause = f"{account.name} has no such env" + (f", only {there}" if there else "")
            yield Link(f"env {label}", "broken", cause, APPLY if is_declared else "")
        for env in account.envs:
            yield from self._env_links(account, env)

    def _env_links(self, account: AccountReading, env: EnvReading) -> Iterator[Link]:
        name = self._name_of(account, env)
        frameworks = list(installed_frameworks(self.tables, env.installed))
        if fault := surroundings.activation_fault(account, env):
            yield broken(name, fault) if env.is_required or not env.conda else note(name, fault)
        for trial in env.trials:
            if not trial.outcome.failure:
                yield link_of(name, trial.outcome, card_health.why_no_room(self.evidence))
                continue
            failure = Failure(trial.subject, trial.outcome, env, frameworks, self.readings, self.cards)
            proven = surroundings.proven_fault(trial, account, env, self.evidence)
            yield broken(name, proven or fault_in_env(failure))
            return
        if env.shell.programs:  # it has been activated
            yield from (
                note(name, fault)
                for fault in env_notes(env, account, frameworks, self.cards if self.has_gpu else (), self.evidence)
            )

    def _other_check_links(self, check: NamedCheck) -> Iterator[Link]:
        """Yield a link for one of the inventory's checks, unless it has passed."""
        outcome = check.outcome
        accounts_without_login = [account.name for account in self.readings.accounts if not account.shell.is_up]
        if check.account in accounts_without_login and not check.is_users_own:
            return  # the login has a broken link of its own, and must be mended before this check can tell anything
        if outcome.failure:
            yield broken(check.name, self._why_check_fails(check))
        elif outcome.texts("unproven"):
            yield link_of(check.name, outcome)

    def _why_check_fails(self, check: NamedCheck) -> Fault:
        failure = check.outcome.failure.removeprefix(f"{check.name}: ")
        if check.is_users_own and not re.search(r"has a power limit of|is in the compute mode", failure):
            return Fault(failure)  # only its author knows what it means
        for account in self.readings.accounts:
            if account.name == check.account:
                faults = [surroundings.profile_fault(account)] if account.profile_skips_bashrc else []
                if "nvcc" in check.name:
                    faults += toolkits.compiler_faults(account, self.readings, self.cards)
                if faults:
                    return faults[0]
        if INCOMPLETE_LOCK_HINT in failure:  # it has its remedy already
            return Fault(failure)
        lost = _LOST_FILES.match(failure)
        for _, env in self._envs():
            if lost and check.name.endswith(f"env {env.label}") and lost["name"] in env.installed.pip:
                version = env.installed.pip[lost["name"]]
                return Fault(failure, in_env(advice.PIP_REINSTALL, env, name=lost["name"], version=version))
        if _DRIFT.search(failure) or "unsupported GNU version" in failure:
            return Fault(failure, APPLY)
        return toolkits.why_toolkit_fails(failure)

    def _cuda(self) -> dict[str, str]:
        versions = {"driver": chain.driver_cuda(self.evidence) or "?"} if self.has_gpu else {}
        for folder, version in toolkits.toolkit_versions(self.readings).items():
            versions[f"toolkit in {folder}"] = version
        for name, env in self._envs():
            for framework in installed_frameworks(self.tables, env.installed):
                cuda = "none" if framework.build == CPU else framework.cuda
                versions[f"{framework.name} {framework.label} in {name}"] = cuda or "?"
        return versions

    def _loaded(self) -> dict[str, dict[str, str]]:
        """Return, for each env, the file of each framework and CUDA library, and of every module from outside it."""
        loaded: dict[str, dict[str, str]] = {}
        for name, env in self._envs():
            files = {}
            for trial in env.trials:
                if trial.subject == PACKAGES:
                    continue
                for module, path in trial.outcome.modules.items():
                    is_foreign = not path.startswith(env.prefix + "/")
                    if module in framework_packages() or _ALSO_SHOWN_WHEN_LOADED.fullmatch(module) or is_foreign:
                        files[module] = path
                for path in trial.outcome.libraries or filter(None, trial.outcome.looked_up.values()):
                    library = posixpath.basename(path)
                    if CUDA_LIBRARY.match(library) or _ALSO_SHOWN_WHEN_LOADED.match(library):
                        files[library] = path
            if files:
                loaded[name] = files
        return loaded


def judge(readings: Readings, tables: Tables) -> Diagnosis:
    return Judge(readings, tables).diagnosis()
