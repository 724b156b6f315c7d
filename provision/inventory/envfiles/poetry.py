"""Turns the dependencies under `[tool.poetry]` into pip's requirements."""

import re
from typing import Any

_CLAUSE = re.compile(r"(?P<operator>\^|~=|~|[<>=!]=?)?\s*(?P<version>\d[\w.*+!-]*)")


def _upper_bound(version: str, operator: str) -> str:
    """Return the first version that `^` or `~` leaves out: 2 for ^1.2, 0.3 for ^0.2.1, and 1.3 for ~1.2."""
    numbers = [int(number) for number in re.findall(r"\d+", version)[:3]]
    position = min(1, len(numbers) - 1)
    if operator == "^":
        position = 0
        while numbers[position] == 0 and position < len(numbers) - 1:
            position += 1
    return ".".join(map(str, [*numbers[:position], numbers[position] + 1]))


def specifier(constraint: str) -> str:
    """Return a constraint such as `^1.2` in pip's spelling. pip has no "or", so the last alternative is taken."""
    clauses = []
    for clause in _CLAUSE.finditer(constraint.rpartition("|")[2]):
        operator = clause["operator"] or "="
        version = clause["version"]
        if operator in ("^", "~"):
            clauses += [f">={version}", f"<{_upper_bound(version, operator)}"]
        elif operator == "=":
            clauses.append(f"=={version}")
        else:
            clauses.append(operator + version)
    return ",".join(clauses)


def _marker(entry: dict[str, Any]) -> str:
    conditions = []
    for clause in _CLAUSE.finditer(specifier(entry.get("python", ""))):
        conditions.append(f'python_version {clause["operator"]} "{clause["version"]}"')
    if "platform" in entry:
        conditions.append(f'sys_platform == "{entry["platform"]}"')
    if "markers" in entry:
        conditions.append(f"({entry['markers']})")
    return " and ".join(conditions)


def _requirement(name: str, entry: dict[str, Any]) -> str:
    if entry.get("extras"):
        name += f"[{','.join(entry['extras'])}]"
    if "git" in entry:
        revision = entry.get("rev") or entry.get("tag") or entry.get("branch")
        text = f"{name} @ git+{entry['git']}@{revision}" if revision else f"{name} @ git+{entry['git']}"
    elif "url" in entry or "path" in entry:
        text = f"{name} @ {entry.get('url') or entry['path']}"
    else:
        text = name + specifier(entry.get("version", ""))
    marker = _marker(entry)
    return f"{text} ; {marker}" if marker else text


def requirements(dependencies: dict[str, Any], optional: bool = False) -> list[str]:
    """Return a table's required dependencies, or else its optional ones."""
    found = []
    for name, value in dependencies.items():
        if name == "python":
            continue
        alternatives = value if isinstance(value, list) else [value]
        for alternative in alternatives:
            entry = alternative if isinstance(alternative, dict) else {"version": str(alternative)}
            if bool(entry.get("optional")) == optional:
                found.append(_requirement(name, entry))
    return found
