"""Runs uv's resolver over the candidates.

uv never meets a real index. It is given one on the loopback, where each candidate is a wheel for every
Python, with its markers decided and nothing in it but metadata. So uv has nothing to download or to build, and it can
solve for hosts that it has no name for, such as one with glibc 2.23 or Python 2.7.
"""

import json
import os
import re
import secrets
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote, unquote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from provision.model.solution import UNKNOWN_VERSION
from provision.solver.candidates import Candidates
from provision.solver.errors import CannotTell
from provision.solver.requirements import name_of, spelled

_SECONDS = 1800
_REQUESTS_AT_ONCE = 12
# This package requires all that `Request.lowest` does not name, since uv can prefer low versions only at the top.
_THE_REST = "the-other-requirements"
_PIN = re.compile(r"(?m)^([\w.-]+)==(\S+)")
_NO_SOLUTION = re.compile(r"No solution found[^\n]*\n(.*?)(\n\s*hint:|\Z)", re.S)
_DECORATION = re.compile(r"(?m)^\s*([╰├│─▶]+|[Cc]ause(d by)?:)")

# `find_uv_bin` reads these. Python 3.11 loads them at first use, and meanwhile shows other threads an empty set.
sysconfig.get_config_vars()


class NoSolution(Exception):
    """The message is uv's chain of reasons."""


@dataclass(frozen=True)
class Request:
    requirements: Sequence[Requirement]
    constraints: Sequence[Requirement] = ()
    overrides: Sequence[Requirement] = ()
    preferred: Mapping[str, str] = field(default_factory=dict)
    lowest: Collection[str] = ()  # the packages of which the oldest release that fits is wanted
    allows_prereleases: bool = False


class _Index:
    """The pages and the metadata that uv gets."""

    def __init__(self, candidates: Candidates, request: Request) -> None:
        self.candidates = candidates
        self.request = request
        self.error: Exception | None = None

    def line(self, requirement: Requirement) -> str:
        given = self.candidates.rules.given.get(name_of(requirement))
        if requirement.url and given is None:
            raise CannotTell(f"a package on the index requires {requirement.name} by its URL")
        is_version_unknown = given is not None and given.version == Version(UNKNOWN_VERSION)
        return spelled(requirement, with_versions=not is_version_unknown)

    def page(self, project: str) -> str:
        versions = [Version("1")] if project == _THE_REST else self.candidates.releases(project)
        files = []
        for version in versions:
            name = f"{project.replace('-', '_')}-{version}-py3-none-any.whl"
            files.append({"filename": name, "url": quote(name), "hashes": {}, "core-metadata": True})
        return json.dumps({"meta": {"api-version": "1.0"}, "name": project, "files": files})

    def metadata(self, project: str, version: str) -> str:
        if project == _THE_REST:
            others = [needed for needed in self.request.requirements if name_of(needed) not in self.request.lowest]
            dependencies = [(needed, "") for needed in others]
        else:
            metadata = self.candidates.metadata(project, Version(version))
            dependencies = self.candidates.rules.platform.dependencies(metadata)
        lines = ["Metadata-Version: 2.1", f"Name: {project}", f"Version: {version}"]
        for requirement, extra in dependencies:
            lines.append(f"Requires-Dist: {self.line(requirement)}" + (f' ; extra == "{extra}"' if extra else ""))
        lines += [f"Provides-Extra: {extra}" for extra in {extra for _, extra in dependencies} if extra]
        return "\n".join(lines) + "\n"


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, index: _Index) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.index = index
        self.token = secrets.token_hex(16)  # other accounts on the controller can reach the port too

    def handle_error(self, request: Any, client_address: Any) -> None:
        pass  # uv hangs up on requests whose answers it no longer needs


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        _, token, project, file = unquote(self.path).split("/")
        index = self.server.index
        if not secrets.compare_digest(token, self.server.token):
            self._answer(400, "")
        elif file:
            self._answer_with(lambda: index.metadata(project, file.split("-")[1]))
        else:
            self._answer_with(lambda: index.page(project))

    def _answer_with(self, text_of: Callable[[], str]) -> None:
        try:
            text = text_of()
        except Exception as error:  # it is raised again once uv has ended
            self.server.index.error = self.server.index.error or error
            self._answer(400, "")
        else:
            self._answer(200, text)

    def _answer(self, status: int, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _write_input(folder: Path, index: _Index) -> list[str]:
    """Write the files that uv reads, and return its arguments for them."""
    request = index.request
    top = [index.line(requirement) for requirement in request.requirements]
    arguments = ["requirements.in", "-c", "constraints.in", "--overrides", "overrides.in", "-o", "solution.txt"]
    if request.lowest:
        top = [index.line(needed) for needed in request.requirements if name_of(needed) in request.lowest]
        top.append(_THE_REST)
        arguments += ["--resolution", "lowest-direct"]
    if request.allows_prereleases:
        arguments += ["--prerelease", "allow"]
    contents = {
        "requirements.in": top,
        "constraints.in": [spelled(requirement) for requirement in request.constraints],
        "overrides.in": [index.line(requirement) for requirement in request.overrides],
        # uv keeps to the versions in the file that it is about to write, where it can.
        "solution.txt": [f"{name}=={version}" for name, version in request.preferred.items()],
    }
    for name, lines in contents.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines))
    return arguments


def _run_uv(folder: Path, arguments: list[str], server: _Server) -> subprocess.CompletedProcess[str]:
    command = [find_uv_bin(), "pip", "compile", *arguments, "--python", sys.executable]
    command += ["--default-index", f"http://127.0.0.1:{server.server_port}/{server.token}"]
    command += ["--quiet", "--no-config", "--no-cache", "--no-build", "--no-header", "--no-annotate", "--color=never"]
    variables = {}
    for name, value in os.environ.items():
        if not name.upper().startswith(("UV_", "SSL_")) and not name.upper().endswith("_PROXY"):
            variables[name] = value
    variables |= {"UV_HTTP_TIMEOUT": str(_SECONDS), "UV_CONCURRENT_DOWNLOADS": str(_REQUESTS_AT_ONCE)}
    variables |= {"UV_NO_WRAP": "1", "NO_PROXY": "127.0.0.1"}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, encoding="utf-8", timeout=_SECONDS)


def solve(candidates: Candidates, request: Request) -> dict[str, Version]:
    """Return a version for each package that the request needs. Raises NoSolution or CannotTell."""
    index = _Index(candidates, request)
    with _Server(index) as server, TemporaryDirectory(prefix="provision-") as name:
        folder = Path(name)
        arguments = _write_input(folder, index)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            done = _run_uv(folder, arguments, server)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CannotTell(f"uv did not run to its end: {error}") from None
        finally:
            server.shutdown()
        if done.returncode == 0:
            pins = _PIN.findall((folder / "solution.txt").read_text())
            return {canonicalize_name(name): Version(version) for name, version in pins if name != _THE_REST}

    if index.error:
        raise index.error
    if reasons := _NO_SOLUTION.search(done.stderr):
        raise NoSolution(" ".join(_DECORATION.sub("", reasons[1]).split()))
    raise CannotTell(f"uv failed: {' '.join(done.stderr.split())}")
