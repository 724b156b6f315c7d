"""Asks the version tables which releases of a framework fit the host, as the solver comes across them."""

import threading
from dataclasses import replace

from packaging.version import Version

from provision.model.errors import InputError, Problem
from provision.model.facts import Facts
from provision.model.settings import PIP, EnvSpec, FrameworkSpec, Settings
from provision.model.stack import Env
from provision.solver.catalogue import Catalogue, Indexes
from provision.solver.errors import Unsolvable
from provision.solver.newer_releases import rows_for_newer_releases
from provision.stack.envs.releases import admits
from provision.stack.frameworks.registry import builds_of, definition_of
from provision.stack.nvidia.cards import identify
from provision.stack.resolve import attempt, fits
from provision.stack.tables import NewRow, Tables


def with_framework(spec: EnvSpec, framework: FrameworkSpec) -> EnvSpec:
    others = [other for other in spec.frameworks if other.name != framework.name]
    if len(others) == len(spec.frameworks):
        return replace(spec, frameworks=(*others, framework))
    return replace(spec, frameworks=tuple(framework if old.name == framework.name else old for old in spec.frameworks))


def at_release(spec: EnvSpec, name: str, version: str) -> EnvSpec:
    """Return the env with a framework held to one release. If the env does not name it, it is implied."""
    framework = spec.framework(name) or FrameworkSpec(name, companions={}, is_implied=True)
    return with_framework(spec, replace(framework, version=version, range=""))


class Fitting:
    def __init__(self, settings: Settings, facts: Facts, tables: Tables, any_card: bool, catalogue: Catalogue) -> None:
        self.settings = settings
        self.facts = facts
        self.tables = tables
        self.any_card = any_card
        self.catalogue = catalogue
        self.cards = [identify(tables, gpu) for gpu in facts.gpus] if settings.gpu != "none" else []
        self.new_rows: list[NewRow] = []  # for the releases that are newer than the tables
        self._learnt: set[str] = set()
        self._lock = threading.Lock()

    def learn_newer_releases(self, name: str, indexes: Indexes) -> None:
        with self._lock:
            if name not in self._learnt:
                rows = rows_for_newer_releases(self.catalogue, indexes, self.tables, definition_of(name))
                self._learnt.add(name)
                self.new_rows += rows
                self.tables = self.tables.with_rows(rows)

    def env_for(self, spec: EnvSpec, may_waive: bool = True) -> Env:
        """Return what the tables choose for this env alone. Raises Unsolvable."""
        settings = replace(self.settings, envs=(spec,))
        if not may_waive:
            settings = replace(settings, compatibility="strict")
        try:
            return attempt(settings, self.facts, self.tables, self.any_card).envs[0]
        except InputError as error:
            names = [framework.name for framework in spec.frameworks]
            with_any_python = replace(self.settings, envs=(replace(spec, python=None),))
            depends_on_python = spec.python is not None and fits(
                with_any_python, self.facts, self.tables, self.any_card
            )
            raise Unsolvable(error.problems[0], names, depends_on_python) from None

    def known_releases(self, name: str) -> list[str]:
        on_gpu = self.settings.gpu != "none" and (self.any_card or bool(self.facts.gpus))
        return list(dict.fromkeys(build.version for build in builds_of(self.tables, name, PIP, on_gpu)))

    def is_open(self, framework: FrameworkSpec) -> bool:
        """Return whether the env leaves a choice among the framework's releases on PyPI."""
        releases = [version for version in self.known_releases(framework.name) if admits(framework, version)]
        return framework.source == PIP and len(releases) > 1

    def why_not(self, spec: EnvSpec, name: str, version: Version) -> Unsolvable | None:
        """Return why the env cannot have this release of a framework on this host, if it cannot."""
        if str(version) not in self.known_releases(name):
            return Unsolvable(Problem("no build of it is known that would fit this host"))
        framework = at_release(spec, name, str(version)).framework(name)
        assert framework
        try:
            self.env_for(replace(spec, frameworks=(framework,)), may_waive=False)
        except Unsolvable as error:
            return error
        return None
