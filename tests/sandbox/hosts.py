"""Host descriptions: data/hosts.yaml, plus a test's overrides."""

import re
from typing import Any

from .errors import SandboxError
from .sources import data

# Undisguised: Debian with its own archive, and no stand-in on it.
PLAIN = {"debian-12": "bookworm", "debian-13": "trixie"}


def lab() -> list[str]:
    return list(data("hosts")["lab"])


def describe(name: str, like: str | None = None, **overrides: Any) -> dict[str, Any]:
    hosts = data("hosts")
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", name):
        raise SandboxError(f"{name!r} is not a host name: use up to 40 of a-z, 0-9 and -")
    known = hosts["lab"] | hosts["others"]
    _require("host", like or name, known)
    for setting in overrides:
        _require("host setting", setting, hosts["defaults"])
    host = {**hosts["defaults"], **known[like or name], **overrides, "name": name}
    host["release"] = str(host["release"])
    _require("release", host["release"], data("releases") | PLAIN)
    for gpu in host["gpus"]:
        _require("GPU", gpu, data("gpus"))
    if host["password_only"] and not host["password"]:
        host["password"] = host["sudo_password"] or "lab"
    if host["password"] and host["sudo_password"] not in (None, host["password"]):
        raise SandboxError("an account has one password: password and sudo_password must be the same")
    return host


def _require(kind: str, value: str, known: dict[str, Any]) -> None:
    if value not in known:
        raise SandboxError(f"unknown {kind} {value!r}; there are: {', '.join(known)}")
