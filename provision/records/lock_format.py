"""The lock file's text. Alike hosts share one stack, and each package has one line."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, TypeVar

import yaml

from provision.model.errors import InputError, Place, bad_input
from provision.model.lock import Entries, HostLock, LockedCudnn, LockedDriver, LockedEnv, LockedToolkit
from provision.model.values import as_typed, place_of

# Format 2 added `count`, `recorded` and `without`. They are optional, so format 1 is read by the same code.
FORMAT = 2
MARK = "provision_lock"
REMEDY = "restore it from version control, or delete it and run `provision lock`"
T = TypeVar("T")
_HEADER = "# Written by provision. Keep it with the inventory; `provision lock` changes it.\n"
_NAME, _VERSION, _NUMBERS = r"\w[\w.+-]*", r"\w[\w.+:~!-]*", r"\d+(\.\d+)*"
_URL, _SHA256 = r"[a-z+]+://[^\s\"'<>{}]+", r"[0-9a-f]{64}"
# The first key of each is required.
_APT = {"version": _VERSION, "sha256": _SHA256}
_CONDA = {
    "url": r"https?://[^\s{}]+/[^\s/]+-[^\s/-]+-[^\s/-]+\.(conda|tar\.bz2)",
    "sha256": _SHA256,
    "md5": r"[0-9a-f]{32}",
}
_PIP = {"version": _VERSION, "file": r"\w[\w.+!-]*", "sha256": _SHA256, "url": _URL, "commit": r"\w+", "index": _URL}


def _without_blanks(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_blanks(item) for key, item in value.items() if item}
    return list(map(_without_blanks, value)) if isinstance(value, list | tuple) else value


def _count_apt_packages(stack: dict[str, Any]) -> None:
    """A line that is lost in a merge would otherwise leave apt to choose that package's version."""
    toolkits = stack.get("toolkits", [])
    for part in (stack.get("driver", {}), *toolkits, *(toolkit.get("cudnn", {}) for toolkit in toolkits)):
        if "packages" in part:
            part["count"] = len(part["packages"])


class _Dumper(yaml.SafeDumper):
    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        is_package = bool(mapping.keys() <= {*_PIP, *_CONDA}) and all(isinstance(x, str) for x in mapping.values())
        return super().represent_mapping(tag, mapping, is_package)


def lock_text(hosts: Mapping[str, HostLock]) -> str:
    stacks: dict[str, dict[str, Any]] = {}
    for name in sorted(hosts):
        fields = _without_blanks(asdict(hosts[name]))
        _count_apt_packages(fields)
        stacks.setdefault(repr(fields), {"hosts": [], **fields})["hosts"].append(name)
    document = {MARK: FORMAT, "stacks": list(stacks.values())}
    return _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1 << 30, allow_unicode=True)


class _Node:
    """A value with its line."""

    def __init__(self, value: Any, place: Place, name: str) -> None:
        self.value, self.place, self.name = value, place, name

    def damaged(self, cause: str) -> InputError:
        return bad_input(f"the lock is damaged: {cause}", self.place, REMEDY)

    def children(self, kind: type) -> list["_Node"]:
        if self.value is not None and not issubclass(type(self.value), kind):
            raise self.damaged(f"`{self.name}` must be a {'list' if kind is list else 'mapping'}")
        keys = range(len(self.value or ())) if kind is list else self.value or ()
        return [_Node(self.value[key], place_of(self.value, key, self.place), as_typed(key)) for key in keys]

    def fields(self, required: str, *optional: str) -> dict[str, "_Node"]:
        found = {node.name: node for node in self.children(dict)}
        for node in (node for node in found.values() if node.name not in (*required.split(), *optional)):
            raise node.damaged(f"`{node.name}` is not one of its keys")
        for name in (name for name in required.split() if name not in found):
            raise self.damaged(f"`{name}` is missing")
        return {name: _Node(None, self.place, name) for name in optional} | found

    def text(self, pattern: str = ".+") -> str:
        if isinstance(self.value, dict | list | None) or not re.fullmatch(pattern, as_typed(self.value)):
            raise self.damaged(f"this cannot be the value of `{self.name}`")
        return "".join(as_typed(self.value))

    def count(self) -> int:
        return 0 if self.value is None else int(self.text(r"\d{1,9}"))

    def each(self, read: Callable[["_Node"], T]) -> tuple[T, ...]:
        return tuple(map(read, self.children(list)))

    def entries(self, patterns: dict[str, str]) -> Entries:
        def entry(node: _Node) -> dict[str, str]:
            _Node(node.name, node.place, "a package").text(_NAME)
            given = node.fields(*patterns)
            required = next(iter(patterns))
            return {k: given[k].text(p) for k, p in patterns.items() if given[k].value is not None or k == required}

        return {node.name: entry(node) for node in self.children(dict)}


def _apt_packages(found: dict[str, _Node]) -> Entries:
    packages, count = found["packages"].entries(_APT), found["count"].count()
    if len(packages) < count:
        raise found["count"].damaged(f"it is incomplete, with {len(packages)} of the {count} packages recorded here")
    return packages


def _driver(node: _Node) -> LockedDriver:
    found = node.fields("version modules source", "packages", "count")
    kind = found["modules"].text("open|proprietary"), found["source"].text("nvidia|distro")
    return LockedDriver(found["version"].text(_NUMBERS), *kind, _apt_packages(found))


def _cudnn(node: _Node) -> LockedCudnn:
    found = node.fields("version method", "packages", "count")
    return LockedCudnn(found["version"].text(_NUMBERS), found["method"].text("apt|archive"), _apt_packages(found))


def _toolkit(node: _Node) -> LockedToolkit:
    found = node.fields("version source", "packages", "count", "cudnn")
    version, source = found["version"].text(r"\d+\.\d+"), found["source"].text("network|local")
    return LockedToolkit(version, source, _apt_packages(found), found["cudnn"].value and _cudnn(found["cudnn"]))


def _env(node: _Node) -> LockedEnv:
    found = node.fields("name conda", "users", "asked", "pip", "recorded", "without")
    texts = found["users"].each(_Node.text), found["asked"].each(_Node.text)
    packages = found["conda"].entries(_CONDA), found["pip"].entries(_PIP)
    names = found["recorded"].each(_Node.text), found["without"].each(_Node.text)
    env = LockedEnv(found["name"].text(_NAME), *texts, *packages, *names)
    if "python" not in env.conda:
        raise node.damaged(f"the env {env.name} has no python")
    return env


def parse_lock(document: Any, name: str) -> dict[str, HostLock]:
    top = _Node(document, Place(name, 1), "the lock")
    if not isinstance(document, dict) or MARK not in document:
        raise bad_input("this is not a lock of provision's", top.place, "move it away, or name another with --lock")
    if int(_Node(document[MARK], top.place, MARK).text(r"\d{1,9}")) > FORMAT:
        raise bad_input("the lock was written by a newer provision", top.place, "upgrade provision")
    hosts: dict[str, HostLock] = {}
    for node in top.fields(f"{MARK} stacks")["stacks"].children(list):
        found = node.fields("hosts system", "gpus", "driver", "toolkits", "envs", "files")
        stack = HostLock(
            found["system"].text(),
            found["gpus"].each(_Node.text),
            found["driver"].value and _driver(found["driver"]),
            found["toolkits"].each(_toolkit),
            found["envs"].each(_env),
            {file.name: file.text(_SHA256) for file in found["files"].children(dict)},
        )
        for host in found["hosts"].children(list):
            if hosts.setdefault(host.text(), stack) is not stack:
                raise host.damaged(f"{host.text()} is in two stacks")
    return hosts
