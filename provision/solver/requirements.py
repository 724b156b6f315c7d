"""Requirements as they hold on one host, with their markers decided."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from provision.model import pip_spec
from provision.model.projects import ProjectMetadata

# Old metadata has clauses such as `>=1.8.*`, which pip 24.1 and later refuse.
_STAR_AFTER_ORDERING = re.compile(r"([<>]=?\s*[\d.]*\d)\.?\*")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")


def lenient(line: str) -> Requirement | None:
    """Return a line of a package's metadata as the pip of its day read it. If need be, only its name is kept."""
    requirement = pip_spec.parse(line) or pip_spec.parse(_STAR_AFTER_ORDERING.sub(r"\1", line))
    if requirement:
        return requirement
    name = _NAME.match(line)
    _, semicolon, marker = line.partition(";")
    if name is None or "://" in line:
        return None
    return pip_spec.parse(name[0] + semicolon + marker)


def needs_old_pip(metadata: ProjectMetadata) -> bool:
    return any(pip_spec.parse(line) is None for line in metadata.requires)


def name_of(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def spelled(requirement: Requirement, with_versions: bool = True) -> str:
    """Return a requirement without its marker and URL. `===` is written as `==`, since only one build is offered."""
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    versions = str(requirement.specifier).replace("===", "==") if with_versions else ""
    return name_of(requirement) + extras + versions


@dataclass(frozen=True)
class Platform:
    python: str  # a series such as 3.11, or one release
    arch: str
    glibc: str
    pip: str = "999"

    def applies(self, requirement: Requirement, extra: str = "") -> bool:
        python = self.python if self.python.count(".") > 1 else f"{self.python}.99"
        try:
            return pip_spec.applies(requirement, python, self.arch, extra)
        except (ValueError, KeyError):  # a comparison that has no meaning
            return False

    def active(self, lines: Iterable[str]) -> list[Requirement]:
        requirements = filter(None, map(lenient, lines))
        return [requirement for requirement in requirements if self.applies(requirement)]

    def dependencies(self, metadata: ProjectMetadata) -> list[tuple[Requirement, str]]:
        """Return what a package needs here, each with the extra that asks for it, or with "" if none has to."""
        dependencies = []
        for requirement in filter(None, map(lenient, metadata.requires)):
            if self.applies(requirement):
                dependencies.append((requirement, ""))
                continue
            for extra in re.findall(r"""extra == ["']([^"']+)""", str(requirement.marker)):
                if self.applies(requirement, extra):
                    dependencies.append((requirement, str(canonicalize_name(extra))))
        return dependencies
