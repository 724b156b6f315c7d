"""Writes and reads the lock file's text. Hosts that are alike share one stack, and each package has one line."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import yaml

from provision.inventory.yaml_file import parse_yaml
from provision.lockfile.nodes import REMEDY, Node
from provision.model.builds import BUILD_KEYS
from provision.model.errors import Citation, InputError, Place, Problem, bad_input
from provision.model.lock import Entries, HostLock, LockedCudnn, LockedDriver, LockedEnv, LockedToolkit
from provision.stack.frameworks.registry import FRAMEWORKS

# Format 2 added `count`, `recorded`, `without`, `commit`, `implied`, a virtualenv's `python`, a stack's `conda` and
# the keys of builds. They are optional, so format 1 is read by the same code.
FORMAT = 2
FORMAT_KEY = "provision_lock"

_HEADER = "# Written by provision. Keep it with the inventory; `provision lock` changes it.\n"
_UNLIMITED_WIDTH = 1 << 30
_MERGE_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)

_NAME = r"\w[\w.+-]*"
_VERSION = r"\w[\w.+:~!-]*"  # such as 1:550.54.15-0ubuntu1 or 2.5.1+cu124
_DOTTED_NUMBERS = r"\d+(\.\d+)*"
_URL = r"[a-z+]+://[^\s\"'<>{}]+"
_CONDA_URL = r"https?://[^\s{}]+/[^\s/]+-[^\s/-]+-[^\s/-]+\.(conda|tar\.bz2)"  # ends in NAME-VERSION-BUILD.conda
_SHA256 = r"[0-9a-f]{64}"

# The keys of a package's line, each with what its value must match. Only the first is required.
_APT_KEYS = {"version": _VERSION, "sha256": _SHA256}
_CONDA_KEYS = {"url": _CONDA_URL, "sha256": _SHA256, "md5": r"[0-9a-f]{32}"}
_PIP_KEYS = {
    "version": _VERSION,
    "file": r"\w[\w.+!-]*",
    "sha256": _SHA256,
    "url": _URL,
    "commit": r"\w+",
    "index": _URL,
    **dict.fromkeys(BUILD_KEYS, r"(?s).+"),
    "folder": r"(?!/|(.*/)?\.\.(/|$)).+",  # inside the repository
}
_PACKAGE_KEYS = {*_APT_KEYS, *_CONDA_KEYS, *_PIP_KEYS}


class _NewerFormat(InputError):
    """The lock is in a format that this version cannot read."""


def _without_blanks(value: Any) -> Any:
    """Return the value without the keys that hold nothing, and with lists for tuples."""
    if isinstance(value, dict):
        return {key: _without_blanks(item) for key, item in value.items() if item}
    if isinstance(value, list | tuple):
        return [_without_blanks(item) for item in value]
    return value


def _add_package_counts(stack: dict[str, Any]) -> None:
    """Count each part's apt packages. A line that is lost in a merge would otherwise let apt choose that version."""
    parts = [stack.get("driver", {})]
    for toolkit in stack.get("toolkits", []):
        parts += [toolkit, toolkit.get("cudnn", {})]
    for part in parts:
        if "packages" in part:
            part["count"] = len(part["packages"])


class _Dumper(yaml.SafeDumper):
    """Writes each package on one line."""

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        is_package = set(mapping) <= _PACKAGE_KEYS and all(isinstance(value, str) for value in mapping.values())
        return super().represent_mapping(tag, mapping, flow_style=is_package)


def lock_text(hosts: Mapping[str, HostLock]) -> str:
    """Return the text of a lock with these entries."""
    stacks: dict[str, dict[str, Any]] = {}
    for name in sorted(hosts):
        fields = _without_blanks(asdict(hosts[name]))
        _add_package_counts(fields)
        stack = stacks.setdefault(repr(fields), {"hosts": [], **fields})
        stack["hosts"].append(name)
    document = {FORMAT_KEY: FORMAT, "stacks": list(stacks.values())}
    return _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=_UNLIMITED_WIDTH, allow_unicode=True)


def _package(node: Node, keys: dict[str, str]) -> dict[str, str]:
    Node(node.name, node.place, "a package").text(_NAME)  # this refuses a bad name
    required, *optional = keys
    fields = node.fields([required], optional)
    entry = {required: fields[required].text(keys[required])}
    for key in optional:
        if fields[key].value is not None:
            entry[key] = fields[key].text(keys[key])
    return entry


def _packages(node: Node, keys: dict[str, str]) -> Entries:
    return {member.name: _package(member, keys) for member in node.members()}


def _apt_packages(fields: dict[str, Node]) -> Entries:
    packages = _packages(fields["packages"], _APT_KEYS)
    count = fields["count"]
    if count.value is not None and len(packages) < count.number():
        raise count.damaged(f"it is incomplete, with {len(packages)} of the {count.number()} packages recorded here")
    return packages


def _driver(node: Node) -> LockedDriver | None:
    if not node.value:
        return None
    fields = node.fields(["version", "modules", "source"], ["packages", "count"])
    return LockedDriver(
        version=fields["version"].text(_DOTTED_NUMBERS),
        modules=fields["modules"].text("open|proprietary"),
        source=fields["source"].text("nvidia|distro"),
        packages=_apt_packages(fields),
    )


def _cudnn(node: Node) -> LockedCudnn | None:
    if not node.value:
        return None
    fields = node.fields(["version", "method"], ["packages", "count"])
    return LockedCudnn(
        version=fields["version"].text(_DOTTED_NUMBERS),
        method=fields["method"].text("apt|archive"),
        packages=_apt_packages(fields),
    )


def _toolkit(node: Node) -> LockedToolkit:
    fields = node.fields(["version", "source"], ["packages", "count", "cudnn"])
    return LockedToolkit(
        version=fields["version"].text(r"\d+\.\d+"),
        source=fields["source"].text("network|local"),
        packages=_apt_packages(fields),
        cudnn=_cudnn(fields["cudnn"]),
    )


def _env(node: Node) -> LockedEnv:
    optional = ["conda", "python", "users", "asked", "pip", "recorded", "without", "commit", "implied"]
    fields = node.fields(["name"], optional)
    env = LockedEnv(
        name=fields["name"].text(_NAME),
        users=fields["users"].texts(),
        asked=fields["asked"].texts(),
        conda=_packages(fields["conda"], _CONDA_KEYS),
        pip=_packages(fields["pip"], _PIP_KEYS),
        recorded=fields["recorded"].texts(),
        without=fields["without"].texts(),
        commit=fields["commit"].text(r"[0-9a-f]{40,}") if fields["commit"].value else "",
        implied=fields["implied"].texts(),
        python=fields["python"].text(_DOTTED_NUMBERS) if fields["python"].value else "",
    )
    if unknown := set(env.implied) - set(FRAMEWORKS):
        raise fields["implied"].damaged(f"{min(unknown)} is not a framework")
    if "python" not in env.conda and not env.python:
        raise node.damaged(f"the env {env.name} has no python")
    return env


def _stack(fields: dict[str, Node]) -> HostLock:
    return HostLock(
        system=fields["system"].text(),
        gpus=fields["gpus"].texts(),
        driver=_driver(fields["driver"]),
        toolkits=tuple(_toolkit(node) for node in fields["toolkits"].elements()),
        envs=tuple(_env(node) for node in fields["envs"].elements()),
        files={file.name: file.text(_SHA256) for file in fields["files"].members()},
        conda=fields["conda"].text() if fields["conda"].value else "",
    )


def _hosts(document: Any, name: str) -> dict[str, HostLock]:
    top = Node(document, Place(name, 1), "the lock")
    if not isinstance(document, dict) or FORMAT_KEY not in document:
        raise bad_input("this is not a lock of provision's", top.place, "move it away, or name another with --lock")
    if Node(document[FORMAT_KEY], top.place, FORMAT_KEY).number() > FORMAT:
        message = "the lock was written by a newer provision"
        raise _NewerFormat(Problem(message, (Citation(top.place),), hint="upgrade provision"))

    hosts: dict[str, HostLock] = {}
    for node in top.fields([FORMAT_KEY, "stacks"])["stacks"].elements():
        fields = node.fields(["hosts", "system"], ["gpus", "driver", "toolkits", "envs", "files", "conda"])
        stack = _stack(fields)
        for host in fields["hosts"].elements():
            if hosts.setdefault(host.text(), stack) is not stack:
                raise host.damaged(f"{host.text()} is in two stacks")
    return hosts


def _is_cut_off(text: str) -> bool:
    """Return whether the text is one that provision began, and stops where provision's never do."""
    if _HEADER.startswith(text):
        return True
    return text.startswith(_HEADER) and not text.endswith("\n")


def parse_lock(text: str, name: str) -> dict[str, HostLock]:
    """Return the entries of a lock, by host. `name` is the file that errors cite."""
    if not text.strip():
        return {}
    if conflict := _MERGE_CONFLICT.search(text):
        place = Place(name, text.count("\n", 0, conflict.start()) + 1)
        raise bad_input("the lock has an unfinished merge", place, "keep one side, then run `provision lock`")
    try:
        return _hosts(parse_yaml(text, name), name)
    except _NewerFormat:
        raise
    except InputError as error:
        if not _is_cut_off(text):
            raise
        end = Citation(Place(name, len(text.splitlines())), "it ends here")
        causes = (error.problems[0].message,)
        raise InputError(Problem("the lock is cut off", (end,), causes, REMEDY)) from None
