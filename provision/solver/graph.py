"""Who needs what among the chosen packages, and the solution that they make."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from provision.model.solution import SolvedPackage
from provision.solver.dated import Picked
from provision.solver.requirements import name_of, spelled
from provision.stack.frameworks.registry import framework_packages


class Graph:
    def __init__(self, picked: Picked, requirements: Sequence[Requirement]) -> None:
        self.picked = picked
        self.limits: dict[str, SpecifierSet] = defaultdict(SpecifierSet)  # all that is asked of each package
        # Of the packages that need one, the first that pins it, or else the first.
        self._needed_by: dict[str, tuple[str, Requirement]] = {}

        waiting = [("", requirement) for requirement in requirements]  # the env itself has no name
        seen: set[tuple[str, str]] = set()
        for parent, requirement in waiting:  # the list grows, nearest packages first
            name = name_of(requirement)
            if name not in picked.versions:
                continue
            self.limits[name] &= requirement.specifier
            is_exact = "==" in str(requirement.specifier)
            is_first = name not in self._needed_by or (is_exact and "==" not in str(self._needed_by[name][1].specifier))
            # A framework and its companions all need each other, which explains none of them.
            if parent and is_first and (parent not in framework_packages() or name not in framework_packages()):
                self._needed_by[name] = parent, requirement
            for extra in ("", *map(canonicalize_name, requirement.extras)):
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    waiting += [(name, needed) for needed in self._dependencies(name, extra)]

    def _dependencies(self, name: str, extra: str) -> list[Requirement]:
        candidates = self.picked.candidates
        dependencies = candidates.rules.platform.dependencies(candidates.metadata(name, self.picked.versions[name]))
        return [requirement for requirement, its_extra in dependencies if its_extra == extra]

    def parent_of(self, name: str) -> str:
        return self._needed_by[name][0] if name in self._needed_by else ""

    def chain_to(self, name: str) -> list[str]:
        """Return lines such as `vllm 0.6.3 needs torch==2.4.0`, from the env's own requirement down to a package."""
        lines = []
        passed = set()
        while (parent := self.parent_of(name)) and name not in passed:
            passed.add(name)
            version = self.picked.versions[parent]
            label = f"{parent} {version}" if version.release != (0,) else parent
            lines.append(f"{label} needs {spelled(self._needed_by[name][1])}")
            name = parent
        return lines[::-1]

    def package(self, name: str) -> SolvedPackage:
        candidates = self.picked.candidates
        version = self.picked.versions[name]
        release = candidates.releases(name)[version]
        if release.package:
            return release.package
        assert release.file
        package = SolvedPackage(
            name,
            str(version),
            file=release.file.name,
            sha256=release.file.sha256,
            own_index=release.file.own_index,
            source=None if release.file.tags else candidates.metadata(name, version),
        )
        rules = candidates.rules
        if name in rules.installed or name in rules.exact or name in rules.locked_versions:
            return package
        limits = self.limits[name] & f"<={version.public}" if rules.as_of else self.limits[name]
        return replace(package, accepts=str(limits))
