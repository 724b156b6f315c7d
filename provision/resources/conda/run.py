"""Running conda on an env, with the task's channels and settings alone."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from packaging.utils import canonicalize_name

from provision import remote
from provision.downloads.credentials import hiding_credentials, without_secrets
from provision.downloads.session import Session
from provision.downloads.staging import scratch_folder
from provision.downloads.tools import fetching, variables_for
from provision.model.conda_spec import CondaSpec
from provision.model.errors import HostError
from provision.remote.wire import encode
from provision.resources.conda.output import is_solver_error, refused_names, solver_complaint, tips_to_log
from provision.transport.session import CommandFailed

_BASE_VARIABLES = {"CONDA_NOTIFY_OUTDATED_CONDA": "false", "PYTHONUNBUFFERED": "1", "PYTHONNOUSERSITE": "1"}
_SLOW_NETWORK_SETTINGS = {"remote_connect_timeout_secs": 30, "remote_read_timeout_secs": 180, "remote_max_retries": 5}
# conda's defaults for the settings that change what an env holds.
_DEFAULT_SETTINGS = {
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
_MOST_MISSING_SPECS = 25  # each may take another solve to find
_MOST_LINES_QUOTED = 40  # of the solver's complaint
_SEARCH_SECONDS = 1800  # it may have to download the channels' indexes
_EXACT_BUILD = re.compile(r"[\w.]+")  # `py311h0a1b2c3_0`, as opposed to a pattern such as `*cuda*`


def _package_name(spec: str) -> str:
    return canonicalize_name(CondaSpec.parse(spec).name)


def _write(session: Session, path: str, text: str) -> None:
    session.call(remote.files.write, path=path, content=encode(text.encode()))


@dataclass(frozen=True)
class Solver:
    """A conda program, with what it is to be told on each run. A `verb` is `create` or `install`."""

    conda: str
    channels: Sequence[str]
    settings: Mapping[str, Any]
    constraints: Sequence[str]
    cuda: str | None
    accept_tos: bool

    def _variables(self, session: Session) -> dict[str, str]:
        variables = dict(_BASE_VARIABLES)
        if self.accept_tos:
            variables["CONDA_PLUGINS_AUTO_ACCEPT_TOS"] = "yes"
        if self.cuda:  # before the first reboot conda sees no GPU, and would quietly take CPU builds
            variables["CONDA_OVERRIDE_CUDA"] = self.cuda
        return variables | variables_for(session, "conda")

    def _condarc(self, session: Session, proxy: str | None) -> dict[str, Any]:
        """Return the settings for this run of conda."""
        (settings_text,) = without_secrets(session, [json.dumps(dict(self.settings))])
        condarc = {**_SLOW_NETWORK_SETTINGS, **json.loads(settings_text), "pinned_packages": list(self.constraints)}
        if proxy:  # the account's own `proxy_servers` would win over the variables
            condarc["proxy_servers"] = {"http": proxy, "https": proxy}
        if "custom_channels" in self.settings:  # an account's own alias would send the other channels to a mirror too
            condarc["channel_alias"] = "https://conda.anaconda.org"
        return condarc

    def _make_overruling_root(self, session: Session, root: str) -> None:
        """Make a folder for CONDA_ROOT under which no `.condarc` of the account has a say in what the env holds.

        conda adds up the lists in all its files, unless a file that it reads earlier marks one as final. It reads
        CONDA_ROOT before the home, so ours goes there, with links to the installation's own files after it.
        """
        final_settings = {**_DEFAULT_SETTINGS, "pinned_packages": list(self.constraints)}
        text = "".join(f"{key}: {json.dumps(value)} #!final\n" for key, value in final_settings.items())
        installation = posixpath.dirname(posixpath.dirname(self.conda))
        session.call(remote.files.make_directory, path=root)
        _write(session, f"{root}/.condarc", text)
        session.call(remote.files.link, path=f"{root}/condarc", target=f"{installation}/.condarc")
        session.call(remote.files.link, path=f"{root}/condarc.d", target=f"{installation}/condarc.d")

    @contextmanager
    def _prepared(
        self, session: Session, subcommand: Sequence[str], arguments: Sequence[str]
    ) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Give the command and the variables with which conda uses our channels and settings alone."""
        command = [self.conda, *subcommand, "--override-channels"]
        for channel in self.channels:
            command += ["-c", channel]
        command += arguments

        variables = self._variables(session)
        condarc = self._condarc(session, variables.get("https_proxy"))
        with scratch_folder(session) as folder:
            variables["CONDARC"] = f"{folder}/condarc"
            _write(session, variables["CONDARC"], json.dumps(condarc))
            variables["CONDA_ROOT"] = f"{folder}/root"
            self._make_overruling_root(session, variables["CONDA_ROOT"])
            with hiding_credentials(session, "conda", command, variables) as command_and_variables:
                yield command_and_variables

    def _run(self, session: Session, verb: str, prefix: str, arguments: Sequence[str]) -> None:
        with self._prepared(session, [verb, "-y", "-p", prefix], arguments) as (command, variables):
            fetching(session, lambda: session.run_job(command, variables, progress=tips_to_log(session)))

    def _dry_run(self, session: Session, specs: Sequence[str]) -> list[str]:
        """Return what conda prints if it cannot make an env of these specs, and nothing if it can."""
        try:
            with scratch_folder(session) as folder:  # even a dry run makes the env's folder
                self._run(session, "create", f"{folder}/trial", ["--dry-run", *specs])
        except CommandFailed as error:
            return error.lines
        return []

    def _specs_not_found(self, session: Session, specs: Sequence[str], output: Sequence[str]) -> list[str]:
        """Return the specs that no channel has. conda names one at a time, so it is asked again without those."""
        not_found: list[str] = []
        untried = list(specs)
        while "NotFound" in "".join(output) and len(not_found) < _MOST_MISSING_SPECS:
            names = refused_names(output)
            refused = [spec for spec in untried if _package_name(spec) in names]
            if not refused:
                break
            not_found += refused
            untried = [spec for spec in untried if spec not in refused]
            output = self._dry_run(session, untried)
        return not_found

    def _not_found_error(self, specs: list[str]) -> HostError:
        hint = "check the names and versions, add the channel that has them, or list them under `pip`"
        if any(_EXACT_BUILD.fullmatch(CondaSpec.parse(spec).build) for spec in specs):
            hint += "; for an exported file, try `file: {path: ..., build_strings: false}`"
        causes = list(specs)
        if len(specs) >= _MOST_MISSING_SPECS:
            causes.append("and perhaps more")
        return HostError(f"these packages are not on {', '.join(self.channels)}", causes, hint)

    def _explain(self, session: Session, specs: Sequence[str], error: CommandFailed) -> HostError:
        """Return an error that says why conda could not install these, or conda's own if its solver was not why."""
        if not_found := self._specs_not_found(session, specs, error.lines):
            return self._not_found_error(not_found)
        if complaint := solver_complaint(error.lines):
            hint = "loosen or remove a pin that it names, or add the channel that has what is missing"
            return HostError("conda cannot fit these packages together", complaint[:_MOST_LINES_QUOTED], hint)
        return error

    def install(self, session: Session, verb: str, prefix: str, specs: Sequence[str], optional: Sequence[str]) -> None:
        """Install the specs in one solve, with as many of `optional` as conda has and can fit in."""
        while specs or optional:
            try:
                self._run(session, verb, prefix, [*specs, *optional])
                return
            except CommandFailed as error:
                if not optional or not is_solver_error(error.lines):
                    raise self._explain(session, specs, error) from None
                names = refused_names(error.lines)
            left_out = [spec for spec in optional if _package_name(spec) in names]
            if not left_out:  # the solver does not say which of them is in the way
                left_out = list(optional)
            session.say("output", f"left for pip: {', '.join(left_out)}")
            optional = [spec for spec in optional if spec not in left_out]

    def install_exactly(self, session: Session, verb: str, prefix: str, urls: Sequence[str]) -> None:
        """Install these files from an explicit list, for which conda runs no solver."""
        with scratch_folder(session) as folder:
            listing = f"{folder}/explicit.txt"
            lines = ["@EXPLICIT", *without_secrets(session, urls)]
            _write(session, listing, "\n".join(lines) + "\n")
            replace(self, constraints=())._run(session, verb, prefix, ["--file", listing])

    def explicit_line(self, session: Session, spec: str) -> str:
        """Return the address and the digest of the file that a spec with a channel, version and build stands for."""
        with self._prepared(session, ["search", "--json"], [spec]) as (command, variables):
            answer = fetching(session, lambda: session.output(command, variables, timeout=_SEARCH_SECONDS))
        records = json.loads(answer)[CondaSpec.parse(spec).name]
        newest = records[-1]
        return f"{newest['url']}#{newest['md5']}"
