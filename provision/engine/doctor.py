"""Walks the chain on one host, for what is there and not for what an inventory asks. It changes nothing."""

import base64
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from provision.diagnose.chain import (
    APPLY,
    build_remedy,
    card_link,
    driver_cuda,
    driver_links,
    host_notes,
    package_notes,
)
from provision.diagnose.rules import remedy_for
from provision.diagnose.shell import shell_links
from provision.engine.discovery import survey
from provision.engine.fleet import Fleet
from provision.engine.host import Host
from provision.engine.roles import BUNDLED
from provision.engine.verifier import NotVerified
from provision.facts.evidence import gather_evidence
from provision.facts.gather import gather
from provision.facts.parsers import installed_env
from provision.model.diagnosis import SHELL_IS_REPLACED, Diagnosis, Link
from provision.model.errors import HostError
from provision.model.facts import Account, Facts, InstalledEnv
from provision.model.settings import AUTO
from provision.model.values import NOWHERE
from provision.model.versions import at_least
from provision.resources.arguments import Origin
from provision.resources.check import Check, Unproven
from provision.stack.cards import Card, identify
from provision.stack.cudnn import installed_cudnn
from provision.stack.impact import installed_frameworks
from provision.transport.agent import call

_START_UP_FILES = [
    "~/.bashrc",
    "~/.bash_profile",
    "~/.profile",
    "/etc/profile.d/*.sh",
    "/etc/bash.bashrc",
    "/etc/environment",
]
_LOOK_AT_SHELL = """env | grep -E '^(CUDA_VISIBLE_DEVICES|CUDA_HOME|LD_LIBRARY_PATH)=' | sed 's/^/found: /'
echo "found: nvcc=$(command -v nvcc)"; [ ! -d "$CUDA_HOME" ] || echo "found: home_exists=yes"
python3 -B -c 'import site, sys; print("found: prefix=" + sys.prefix); print("found: path=" + ":".join(sys.path))'"""


@dataclass(frozen=True)
class _Place:
    """Somewhere with a Python: a conda env, or the login shell's own."""

    label: str
    prefix: str
    installed: InstalledEnv
    conda: str | None


def _cards(host: Host, facts: Facts) -> list[Card]:
    return [identify(host.target.tables, gpu) for gpu in facts.gpus]


class Doctor:
    def __init__(self, host: Host, envs: Sequence[str]) -> None:
        """`envs` narrows it to those names."""
        self.host, self.only, self.found = host, envs, Diagnosis()
        accounts = host.target.settings.accounts(host.agent.login)
        readable = [name for name in accounts if host.agent.is_root or name == host.agent.login]
        self.facts, self.registered = survey(host, readable)
        self.unread = [name for name in accounts if name not in self.facts.accounts]
        self.evidence = gather_evidence(host.agent, self.facts)

    def _checked(self, name: str, script: str, *argv: str, account: str | None = None, **more: Any) -> Link:
        """By one of the `verify` role's own scripts."""
        self.host.announce(f"checking {name}")
        session = self.host.session().as_account(account or self.host.agent.login)
        source = (BUNDLED / "verify/files" / script).read_text("utf-8")
        origin = Origin(NOWHERE, session.account, (), str, str, bool)
        findings = Check(origin=origin, script=script, source=source, argv=argv, timeout=1800, **more).examine(
            session, name
        )
        if failed := next((finding.text for finding in findings if finding.status == "failed"), None):
            return Link(name, "note" if SHELL_IS_REPLACED in failed else "broken", failed, remedy_for(failed) or APPLY)
        skipped = [f"not checked: {finding.text}" for finding in findings if finding.status == "skipped"]
        passed = [finding.text for finding in findings if finding.status == "ok"]
        is_proven = passed and not any(isinstance(finding, Unproven) for finding in findings)
        return Link(name, "ok" if is_proven else "note", "; ".join([*passed[:1], *skipped]))

    def _toolkits(self) -> Iterator[Link]:
        if not self.facts.toolkits:
            yield Link("toolkit", "ok", "none in /usr/local; a framework that brings its own CUDA needs none")
        for version in (toolkit.version for toolkit in self.facts.toolkits):
            home, floor = f"/usr/local/cuda-{version}", self.host.target.tables.driver_floor(version)
            if self.facts.loaded_driver and not at_least(self.facts.loaded_driver, floor):
                yield Link(
                    "toolkit",
                    "note",
                    f"CUDA {version}'s programs need driver {floor} or later",
                    f"{APPLY} with `driver: auto`",
                )
            else:
                yield self._checked("toolkit", "toolkit_check.py", home, "cudart")
            for method, cudnn in installed_cudnn(self.facts, version).items():
                includes = ["/usr/include", f"/usr/include/{self.facts.arch}-linux-gnu"]
                places = [f"{home}/lib64", f"{home}/include"] if method == "archive" else ["", *includes]
                yield self._checked("cuDNN", "cudnn_check.py", cudnn, *places)

    def _shell(self, account: str) -> dict[str, str]:
        quiet = {"HISTFILE": "", "TERM": "dumb"}
        said = self.host.session().as_account(account).look(["bash", "-l", "-i", "-c", _LOOK_AT_SHELL], quiet)["stdout"]
        return dict(re.findall(r"(?m)^found: (\w+)=(.*)$", said))

    def _places(self, account: Account, shell: dict[str, str]) -> list[_Place]:
        session, places = self.host.session().as_account(account.name), list[_Place]()
        for conda in (*account.condas, self.facts.shared_conda):
            places += [
                _Place(name, f"{conda.envs_folder}/{name}", env, conda.prefix) for name, env in conda.envs.items()
            ]
            if base := session.do("environment", prefix=conda.prefix):
                places.append(_Place("base", conda.prefix, installed_env(base), conda.prefix))
        own = session.do("find", patterns=["~/.conda/envs/*/conda-meta"])
        elsewhere = [*self.registered[account.name], *(each["path"].rpartition("/")[0] for each in own)]
        conda = next(iter(account.condas), self.facts.shared_conda)
        for prefix in elsewhere:
            is_new = prefix not in [place.prefix for place in places]
            if is_new and (listing := session.do("environment", prefix=prefix)):
                folder, _, name = prefix.rpartition("/")
                label = name if folder.endswith("/envs") else prefix
                places.append(_Place(label, prefix, installed_env(listing), conda.prefix))
        if "prefix" in shell and shell["prefix"] not in [place.prefix for place in places]:
            found = session.do("find", patterns=[f"{path}/*.*-info" for path in shell["path"].split(":") if path])
            names = [each["path"].rpartition("/")[2] for each in found]
            listing = {"conda": [], "pip": names, "urls": {}, "lib": [], "ours": False, "arch": self.facts.arch}
            places.append(_Place("python3", shell["prefix"], installed_env(listing), None))
        return [place for place in places if not self.only or place.label in self.only]

    def _frameworks(self, account: str, place: _Place, gpus: int | None) -> Iterator[Link]:
        """With `gpus` of None the driver is broken, and only their versions are noted. With 0 they run on the CPU."""
        frameworks = list(installed_frameworks(self.host.target.tables, place.installed))
        where = f"env {place.label}" if place.conda else place.label
        where += f" ({account})" * (len(self.facts.accounts) > 1)
        start = f". {shlex.quote(f'{place.conda}/etc/profile.d/conda.sh')}; "
        how = {"conda_env": place.prefix, "first": start} if place.conda else {"python": "python3"}
        for framework in frameworks:
            self.found.cuda[f"{framework.name} {framework.label} in {where}"] = (
                "none" if framework.build == "cpu" else framework.cuda or "?"
            )
            others = ",".join(other.name for other in frameworks if other is not framework)
            if gpus is not None:
                arguments = framework.name, "latest", str(gpus), place.prefix, others
                link = self._checked(
                    where, "framework_check.py", *arguments, account=account, shell="interactive", **how
                )
                is_blind = (
                    link.status == "broken"
                    and "sees no GPU" in link.evidence
                    and "nvidia-cudnn-cu12" in place.installed.pip
                )
                remedy = "put its site-packages/nvidia/*/lib on LD_LIBRARY_PATH, or declare it and apply"
                yield replace(link, remedy=remedy) if is_blind and framework.name == "tensorflow" else link

    def _account(self, account: Account, gpus: int | None) -> Iterator[Link]:
        shell, settings = self._shell(account.name), self.host.target.settings
        found = self.host.agent.ask(call("find", account.name, patterns=_START_UP_FILES, content=1 << 20, follow=True))
        files = {each["path"]: base64.b64decode(each.get("content", "")).decode(errors="replace") for each in found}
        places = self._places(account, shell)
        if gpus:
            cards = None if self.evidence.in_container else len(self.facts.gpus)
            yield from shell_links(account.name, shell, files, bool(self.facts.toolkits), cards)
        if gpus is not None:
            declared = [
                env.name for env in settings.present_envs if account.name in settings.users_of(env, self.facts.login)
            ]
            for name in (name for name in self.only or declared if name not in [place.label for place in places]):
                yield Link(
                    f"env {name}",
                    "broken",
                    f"{account.name} has no such env",
                    APPLY if name in declared else "check its name",
                )
        for place in places:
            yield from self._frameworks(account.name, place, gpus)

    def examine(self) -> Diagnosis:
        facts, evidence, links = self.facts, self.evidence, self.found.links
        cards = _cards(self.host, facts)
        links.append(card_link(facts, evidence, cards, self.host.target.settings.gpu == AUTO))
        if has_card := links[0].status == "ok":
            links += driver_links(facts, evidence, cards)
        if has_card and not self.found.broken:
            # A container or a job may be given some of the cards.
            links.append(
                self._checked(
                    "libraries", "gpu_check.py", *(g.address for g in facts.gpus if not evidence.in_container)
                )
            )
        works = has_card and not self.found.broken
        self.found.cuda |= {"driver": driver_cuda(evidence) or "?"} if has_card else {}
        self.found.cuda |= {f"toolkit in /usr/local/cuda-{each.version}": each.version for each in facts.toolkits}
        links += self._toolkits() if works else ()
        gpus = None if self.found.broken else 0 if not has_card else 1 if evidence.in_container else len(cards) or 1
        for account in (account for account in facts.accounts.values() if account.home_exists):
            links += self._account(account, gpus)
        links += [
            Link(f"shell ({name})", "note", "not checked: that needs sudo, and the account") for name in self.unread
        ]
        links += (*host_notes(facts, evidence), *package_notes(facts)) if not evidence.in_container else ()
        return self.found


def examine_all(fleet: Fleet, envs: Sequence[str]) -> None:
    def work(name: str) -> None:
        fleet.reports[name].diagnosis = Doctor(fleet.open(name), envs).examine()

    fleet.each(fleet.targets, work)
    for report in fleet.reports.values():
        report.status = "failed" if report.diagnosis and report.diagnosis.broken else report.status


def explain(host: Host, error: HostError) -> None:
    """Adds the first broken link to a failure of the driver. In mid-run, only a failed build means anything."""
    text = str(error.problem) + "\n".join(getattr(error, "lines", ()))
    did_not_build = re.search(r"could not be built|Bad return status for module build", text)
    if not host.facts.gpus or not (did_not_build or isinstance(error, NotVerified) or "did not load" in text):
        return
    facts = gather(host.agent, {})
    evidence = gather_evidence(host.agent, facts)
    if did_not_build:
        found = [(evidence.build_error, build_remedy(evidence.build_error))] * bool(evidence.build_error)
    else:
        links = driver_links(facts, evidence, _cards(host, facts))
        found = [(f"first broken link: {x.name}: {x.evidence}", x.remedy) for x in links if x.status == "broken"]
    for cause, remedy in found:
        error.problem = replace(error.problem, causes=(*error.problem.causes, cause), hint=remedy)
