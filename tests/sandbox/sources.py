"""The sandbox's own data files and stand-in sources."""

import functools
from pathlib import Path
from typing import Any

import yaml

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parents[1]
STANDINS = PACKAGE / "standins"


@functools.cache
def data(name: str) -> Any:
    return yaml.load((PACKAGE / "data" / f"{name}.yaml").read_text(), yaml.CSafeLoader)


@functools.cache
def _standin(name: str) -> str:
    return (STANDINS / name).read_text()


def render(standin: str, **values: object) -> str:
    """A file under standins/, with each @NAME@ filled in."""
    text = _standin(standin)
    for name, value in values.items():
        text = text.replace(f"@{name.upper()}@", str(value))
    return text


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)
