"""Running conda's solver on an env, and reading its refusals."""

import base64
import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from packaging.utils import canonicalize_name

from provision.artifacts.credentials import hiding_credentials, without_secrets
from provision.artifacts.staging import scratch_folder
from provision.artifacts.tools import fetching, variables_for
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.errors import HostError
from provision.remote.wire import encode
from provision.transport.session import CommandFailed, Session

_QUIET = {"CONDA_NOTIFY_OUTDATED_CONDA": "false", "PYTHONUNBUFFERED": "1", "PYTHONNOUSERSITE": "1"}
_PATIENT = {"remote_connect_timeout_secs": 30, "remote_read_timeout_secs": 180, "remote_max_retries": 5}
# conda's defaults for the settings that change what an env holds.
_AS_ASKED = {
    "create_default_packages": [],
    "disallowed_packages": [],
    "track_features": [],
    "channel_priority": "flexible",
    "deps_modifier": "not_set",
    "update_modifier": "update_specs",
    "add_pip_as_python_dependency": True,
    "ignore_pinned": False,
    "dry_run": False,
    "download_only": False,
}
MOST_ROUNDS = 25
_SEARCH_SECONDS = 1800  # it may have to download the channels' indexes
_UNSOLVED = re.compile(r"PackagesNotFound|ResolvePackageNotFound|Unsatisfiable")


def _name(spec: str) -> str:
    return canonicalize_name(CondaSpec.parse(spec).name)


def conda_spec_for(requirement: str) -> str | None:
    """None where only pip can take it."""
    parsed = pip_spec.parse(requirement)
    if parsed is None or parsed.url or parsed.extras or "+" in str(parsed.specifier):
        return None
    return parsed.name.lower() + str(parsed.specifier).replace("===", "==")


def refused_names(lines: Sequence[str]) -> set[str]:
    """The packages that conda's solver names, in its list or at the root of its tree."""
    text = "\n".join(lines)
    start = _UNSOLVED.search(text)
    items = r"(?m)^(?: *- (?:package |nothing provides requested )?|[├└]─ )(?:\S+::)?([\w.-]+)(?!\S*://)"
    listed = re.findall(items, text[start.start() :].partition("Current channels")[0]) if start else []
    return {canonicalize_name(re.sub(r"-\d.*", "", name)) for name in listed}


@dataclass(frozen=True)
class Solver:
    conda: str
    channels: Sequence[str]
    settings: Mapping[str, Any]
    constraints: Sequence[str]
    cuda: str | None
    accept_tos: bool

    def _overrule_account(self, session: Session, folder: str) -> dict[str, str]:
        """Return the variables under which no `.condarc` of the account has a say in what the env holds.

        conda adds up the lists in all its files, unless a file that it reads earlier marks one as final. It reads
        CONDA_ROOT before the home, so ours goes there, with links to the installation's own files after it.
        """
        final = {**_AS_ASKED, "pinned_packages": list(self.constraints)}
        text = "".join(f"{key}: {json.dumps(value)} #!final\n" for key, value in final.items())
        installation = posixpath.dirname(posixpath.dirname(self.conda))
        root = f"{folder}/root"
        session.do("make_directory", path=root)
        session.do("write", path=f"{root}/.condarc", content=encode(text.encode()))
        session.do("link", path=f"{root}/condarc", target=f"{installation}/.condarc")
        session.do("link", path=f"{root}/condarc.d", target=f"{installation}/condarc.d")
        return {"CONDA_ROOT": root}

    @contextmanager
    def _prepared(
        self, session: Session, words: Sequence[str], specs: Sequence[str]
    ) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Give the command and the variables with which conda uses our channels and settings alone."""
        variables = _QUIET | ({"CONDA_PLUGINS_AUTO_ACCEPT_TOS": "yes"} if self.accept_tos else {})
        # Before the first reboot conda sees no GPU, and would quietly take CPU builds.
        variables |= {"CONDA_OVERRIDE_CUDA": self.cuda} if self.cuda else {}
        settings = json.loads(without_secrets(session, [json.dumps(dict(self.settings))])[0])
        condarc = {**_PATIENT, **settings, "pinned_packages": list(self.constraints)}
        variables |= variables_for(session, "conda")
        if proxy := variables.get("https_proxy"):  # the account's own `proxy_servers` would win over the variables
            condarc["proxy_servers"] = {"http": proxy, "https": proxy}
        if "custom_channels" in self.settings:  # an account's own alias would send the other channels to a mirror too
            condarc["channel_alias"] = "https://conda.anaconda.org"
        channels = [word for channel in self.channels for word in ("-c", channel)]
        with scratch_folder(session) as folder:
            session.do(
                "write", path=f"{folder}/condarc", content=base64.b64encode(json.dumps(condarc).encode()).decode()
            )
            variables |= self._overrule_account(session, folder)
            command = [self.conda, *words, "--override-channels", *channels, *specs]
            with hiding_credentials(session, "conda", command, variables) as (command, variables):
                yield command, variables | {"CONDARC": f"{folder}/condarc"}

    def _run(self, session: Session, verb: str, prefix: str, specs: Sequence[str]) -> None:
        with self._prepared(session, [verb, "-y", "-p", prefix], specs) as (command, variables):
            fetching(session, lambda: session.change(command, variables))

    def _lacking(self, session: Session, specs: Sequence[str], lines: Sequence[str]) -> list[str]:
        """conda names one at a time, so it is asked again without those."""
        lacking: list[str] = []
        while "NotFound" in "".join(lines) and len(lacking) < MOST_ROUNDS:
            if not (found := [spec for spec in specs if spec not in lacking and _name(spec) in refused_names(lines)]):
                break
            lacking, lines = lacking + found, []
            try:
                rest = [spec for spec in specs if spec not in lacking]
                with scratch_folder(session) as folder:  # even a dry run makes the env's folder
                    self._run(session, "create", f"{folder}/trial", ["--dry-run", *rest])
            except CommandFailed as error:
                lines = error.lines
        return lacking

    def _unavailable(self, session: Session, specs: Sequence[str], error: CommandFailed) -> HostError:
        if not (lacking := self._lacking(session, specs, error.lines)):
            start = next((i for i, line in enumerate(error.lines) if _UNSOLVED.search(line)), None)
            if start is None:
                return error
            hint = "loosen or remove a pin that it names, or add the channel that has what is missing"
            return HostError("conda cannot fit these together", error.lines[start:][:40], hint)
        hint = "check the names and versions, add the channel that has them, or list them under `pip`"
        if any(re.fullmatch(r"[\w.]+", CondaSpec.parse(spec).build) for spec in lacking):
            hint += "; for an exported file, try `file: {path: ..., build_strings: false}`"
        return HostError(
            f"these are not on {', '.join(self.channels)}",
            lacking + ["and perhaps more"] * (len(lacking) >= MOST_ROUNDS),
            hint,
        )

    def install_exactly(self, session: Session, verb: str, prefix: str, urls: Sequence[str]) -> None:
        with scratch_folder(session) as folder:
            content = base64.b64encode("\n".join(["@EXPLICIT", *without_secrets(session, urls), ""]).encode()).decode()
            session.do("write", path=f"{folder}/explicit.txt", content=content)
            replace(self, constraints=())._run(session, verb, prefix, ["--file", f"{folder}/explicit.txt"])

    def explicit_line(self, session: Session, spec: str) -> str:
        """Return the address and the digest of the file that a spec with a channel, version and build stands for."""
        with self._prepared(session, ["search", "--json"], [spec]) as (command, variables):
            answer = fetching(session, lambda: session.output(command, variables, timeout=_SEARCH_SECONDS))
        record = json.loads(answer)[CondaSpec.parse(spec).name][-1]
        return f"{record['url']}#{record['md5']}"

    def install(self, session: Session, verb: str, prefix: str, specs: Sequence[str], optional: Sequence[str]) -> None:
        """Those of `optional` that conda lacks, or cannot fit in, are left out."""
        while specs or optional:
            try:
                self._run(session, verb, prefix, [*specs, *optional])
                return
            except CommandFailed as error:
                if not optional or not _UNSOLVED.search("\n".join(error.lines)):
                    raise self._unavailable(session, specs, error) from None
                names = refused_names(error.lines)
                kept = [spec for spec in optional if _name(spec) not in names]
                kept = kept if len(kept) < len(optional) else []
                session.say("output", f"left for pip: {', '.join(spec for spec in optional if spec not in kept)}")
                optional = kept
