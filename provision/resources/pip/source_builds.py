"""Builds and installs the packages of a `pip` task that come as source."""

import hashlib
import posixpath
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from provision import remote
from provision.downloads.tools import variables_for
from provision.facts.envs import read_env, with_needs
from provision.model import pip_spec
from provision.model.builds import BUILD_KEYS, BuildHost, Recipe, torch_in
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.versions import Version
from provision.remote.wire import encode
from provision.resources.files.checkout_task import Cloner
from provision.resources.pip.build_failures import build_error, missing_module
from provision.resources.pip.kept_wheels import BuiltWheel, KeptWheel, wheels_in
from provision.resources.pip.locked import LockedInstall, requirement_for, with_credentials
from provision.resources.pip.run import PipRun
from provision.resources.pip.toolchain import Toolchain, Toolchains
from provision.stack.frameworks.registry import framework_packages
from provision.transport.session import CommandFailed

_SOURCE_KEYS = ("version", "file", "sha256", "index", "url", "commit", "folder", "editable")
# Later releases lack pkg_resources, and the part of it that torch before 2.2 imports.
_SETUPTOOLS = "setuptools<80"
_SETUPTOOLS_FOR_OLD_TORCH = "setuptools<70"
_FIRST_TORCH_WITHOUT_PKG_RESOURCES = "2.2"
_ARCHITECTURE_WITH_NO_CARD = "7.5"


@dataclass(frozen=True)
class _Package:
    name: str
    entry: dict[str, str]
    recipe: Recipe

    @property
    def is_editable(self) -> bool:
        return "editable" in self.entry


@dataclass(frozen=True)
class _Prepared:
    """A pip with all that one build needs."""

    pip: PipRun
    flags: list[str]
    details: dict[str, str]  # for the lock
    scratch: str


def job_count(recipe: Recipe, machine: dict[str, Any]) -> int:
    """Return how many compilers may run at once. Too many would take a shared machine down with them."""
    return recipe.jobs or max(1, min(machine["cpus"], machine["memory"] // (recipe.gigabytes << 30)))


def build_needs(recipe: Recipe, env: InstalledEnv) -> list[str]:
    """Return what a build in the env needs and the env does not have. Its own framework is never replaced."""
    is_old_torch = "torch" in env.pip and Version(env.pip["torch"]) < Version(_FIRST_TORCH_WITHOUT_PKG_RESOURCES)
    limit = pip_spec.parse(_SETUPTOOLS_FOR_OLD_TORCH if is_old_torch else _SETUPTOOLS)
    assert limit
    needs = ["wheel", "packaging", "ninja"] if recipe.compiles else ["wheel"]
    keeps_limit = True
    for requirement in filter(None, map(pip_spec.parse, recipe.needs)):
        name = pip_spec.name_of(requirement.name)
        if name == "setuptools" and not pip_spec.can_both_hold(requirement.specifier, limit.specifier):
            keeps_limit = False
        # An extension has to be built against the numpy that it will run with, too.
        if name not in framework_packages() and not (name == "numpy" and name in env.pip):
            needs.append(str(requirement))
    if keeps_limit:
        needs.append(str(limit))
    lacking = {pip_spec.name_of(need) for need in needs if not pip_spec.is_installed(need, env)}
    return [need for need in dict.fromkeys(needs) if pip_spec.name_of(need) in lacking]


class SourceBuilds:
    def __init__(
        self, pip: PipRun, host: BuildHost, locked: LockedInstall, options: Sequence[str], declared: Sequence[str]
    ) -> None:
        """`options` are pip's. `declared` are the env's requirements, with their credentials."""
        self.pip = pip
        self.session = pip.session
        self.host = host
        self.locked = locked
        self.options = options
        self.declared = declared
        self.prefix = pip.program[0].removesuffix("/bin/python")
        self.env = read_env(self.session, self.prefix)

    @cached_property
    def _machine(self) -> dict[str, Any]:
        return self.session.call(remote.builds.machine, prefix=self.prefix)

    @property
    def _cuda(self) -> str:
        """conda chooses the CUDA of a torch from some channels, so only the env can tell it."""
        from_conda, _ = self.env.conda.get("cuda-version", ("", ""))
        return self.host.cuda or (Version(from_conda).series(2) if "pytorch" in self.env.conda else "")

    # Where the source is

    def _cloner(self, package: _Package) -> Cloner:
        url, ref = pip_spec.repository_and_ref(with_credentials(package.entry["url"], self.declared))
        return Cloner(self.session, url, ref, package.entry.get("commit", ""))

    def _folder(self, package: _Package) -> str | None:
        """Return the folder that the package is installed from, if it is not left to pip to fetch."""
        if "folder" in package.entry:
            path = posixpath.normpath(f"{self.host.checkout}/{package.entry['folder']}")
            return str(self.session.call(remote.files.describe, path=path)["path"])
        if not package.is_editable:
            return None
        # pip's own checkout would be inside the env, and pip would reset it.
        checkout = self._cloner(package).ensure(f"{self.host.checkout}.deps/{package.name}")
        return posixpath.normpath(f"{checkout}/{package.entry['url'].partition('#')[2]}")

    def _has_local_work(self, package: _Package) -> bool:
        if "folder" not in package.entry:
            return False
        state = self.session.call(remote.checkouts.describe, path=self.host.checkout)
        return bool(state.get("is_edited") or state.get("head") != package.entry["commit"])

    # One build

    def _variables(self, recipe: Recipe, toolchain: Toolchain, scratch: str) -> dict[str, str]:
        # Objects from an earlier build in the checkout would look up to date, though they are for another torch.
        settings = f"[build]\nbuild_base = {scratch}/build\n[build_ext]\nforce = 1\n"
        self.session.call(remote.files.write, path=f"{scratch}/setup.cfg", content=encode(settings.encode()))
        path = [f"{scratch}/needs/bin", f"{self.prefix}/bin", *toolchain.programs, self._machine["path"]]
        jobs = str(job_count(recipe, self._machine))
        variables = {"PATH": ":".join(path), "DIST_EXTRA_CONFIG": f"{scratch}/setup.cfg"}
        variables |= {"MAX_JOBS": jobs, "CMAKE_BUILD_PARALLEL_LEVEL": jobs}
        if recipe.isolation is False:
            variables["PYTHONPATH"] = f"{scratch}/needs"
        if recipe.with_cuda and self._cuda:
            cards = self.host.cards or _ARCHITECTURE_WITH_NO_CARD
            # Before the first reboot there is no driver, and many a build would then quietly leave its CUDA code out.
            variables |= {"TORCH_CUDA_ARCH_LIST": cards, "CUDAARCHS": cards.replace(".", ""), "FORCE_CUDA": "1"}
            for name in ("TF_CUDA_COMPUTE_CAPABILITIES", "HERMETIC_CUDA_COMPUTE_CAPABILITIES"):
                variables[name] = cards.replace(";", ",")
        return variables | toolchain.variables | recipe.environment

    def _details(self, recipe: Recipe, toolchain: Toolchain) -> dict[str, str]:
        details = {
            "isolation": "no" if recipe.isolation is False else "",
            "needs": shlex.join(dict.fromkeys(recipe.needs)) if recipe.isolation is False else "",
            "environment": shlex.join(f"{name}={value}" for name, value in recipe.environment.items()),
            "command": recipe.command,
            "against": torch_in(self.env) if recipe.with_torch else "",
            "cuda": self._cuda if recipe.with_cuda else "",
            "cards": self.host.cards if recipe.with_cuda and self._cuda else "",
            "tools": ", ".join(toolchain.tools),
        }
        return {key: value for key, value in details.items() if value}

    @contextmanager
    def _prepared(self, package: _Package) -> Iterator[_Prepared]:
        recipe = package.recipe
        scratch = self.session.call(remote.files.temporary_folder, parent=self.pip.variables["TMPDIR"])
        toolchain = Toolchain()
        if recipe.compiles:
            toolchains = Toolchains(self.session, self.host, self._machine, self.env.arch)
            toolchain = toolchains.for_build(self._cuda if recipe.with_cuda else "", scratch)
        flags = ["--no-deps", "--verbose"]
        if recipe.isolation is False:
            # pip's cache would hand back a wheel that was built for another torch.
            flags += ["--no-build-isolation", "--no-cache-dir"]
            if needs := build_needs(recipe, self.env):
                unconstrained = replace(self.pip, variables={**self.pip.variables, "PIP_CONSTRAINT": "/dev/null"})
                unconstrained("install", "--target", f"{scratch}/needs", *self.options, *needs)

        variables = {**self.pip.variables, **self._variables(recipe, toolchain, scratch)}
        pip = replace(self.pip, variables=variables, env=None)
        self.session.say("output", f"building {package.name}")
        try:
            yield _Prepared(pip, flags, self._details(recipe, toolchain), scratch)
        except CommandFailed as error:
            if error.problem.hint or (recipe.isolation is None and missing_module(error.lines)):
                raise
            raise build_error(package.name, error.lines, toolchain.troubles) from None

    def _source_arguments(self, package: _Package, scratch: str) -> list[str]:
        if folder := self._folder(package):
            return [*self.options, "--editable", folder] if package.is_editable else [*self.options, folder]
        page = self.locked.write_page(self.session, scratch)
        return [*self.options, "--find-links", page, requirement_for(package.name, package.entry, self.declared)]

    def _run_command(self, package: _Package, prepared: _Prepared) -> list[str]:
        folder = f"{prepared.scratch}/source"
        self._cloner(package).clone(folder)
        variables = {**prepared.pip.variables, **variables_for(self.session, "pip")}
        self.session.run_job(["bash", "-e", "-c", package.recipe.command], variables, cwd=folder)
        return wheels_in(self.session, folder, package.recipe.wheel)

    def _build_wheel(self, package: _Package) -> BuiltWheel:
        with self._prepared(package) as prepared:
            if package.recipe.command:
                wheels = self._run_command(package, prepared)
            else:
                source = self._source_arguments(package, prepared.scratch)
                prepared.pip("wheel", *prepared.flags, "--wheel-dir", f"{prepared.scratch}/wheel", *source)
                wheels = wheels_in(self.session, prepared.scratch, "wheel/*")
        if len(wheels) != 1:
            hint = "make `wheel` match one file, from the top of the repository"
            raise HostError(
                f"building {package.name} left {len(wheels)} wheels that match `{package.recipe.wheel}`", hint=hint
            )
        return BuiltWheel(wheels[0], prepared.details)

    def _key(self, package: _Package) -> str:
        """An account's wheel goes only to the account of that name, so that none can slip code to another."""
        source = [package.entry.get(key) for key in ("file", "sha256", "url", "commit", "folder")]
        python = Version(self.env.python or "").series(2)
        numpy = Version(self.env.pip.get("numpy", ""))[:1]
        env = (python, torch_in(self.env), numpy, self._cuda, self.host.cards, self.host.system, self.session.account)
        return hashlib.sha256(repr((package.name, source, package.recipe.options, env)).encode()).hexdigest()[:24]

    def _wheel(self, package: _Package) -> BuiltWheel:
        is_known_exactly = "sha256" in package.entry or "commit" in package.entry
        if not is_known_exactly or self._has_local_work(package):
            return self._build_wheel(package)
        kept = KeptWheel(self.session, self._key(package))
        with kept.turn(package.recipe.isolation):
            found = None if package.recipe.broken else kept.find()
            return found or kept.keep(self._build_wheel(package))

    def _install(self, package: _Package) -> dict[str, str]:
        """Install the package, and return how it was built."""
        recipe = package.recipe
        if (recipe.with_torch or recipe.with_cuda) and not package.is_editable:
            wheel = self._wheel(package)
            # By its name, since pip would record a path as the package's origin.
            folder, file_name = posixpath.split(wheel.path)
            name = file_name.split("-")[0]
            self.pip("install", "--no-deps", "--force-reinstall", "--no-index", "--find-links", folder, name)
            return wheel.details
        with self._prepared(package) as prepared:
            prepared.pip(
                "install", *prepared.flags, "--force-reinstall", *self._source_arguments(package, prepared.scratch)
            )
        return prepared.details

    def _install_somehow(self, package: _Package) -> dict[str, str]:
        try:
            return self._install(package)
        except CommandFailed as error:
            module = missing_module(error.lines)
            if package.recipe.isolation is not None or module is None:
                raise
        self.session.say("output", f"{package.name} needs {module} to build, so it is built again in the env")
        recipe = replace(package.recipe, isolation=False)
        if module == "torch":
            recipe = replace(recipe, with_torch=True, with_cuda=True, compiles=True)
        return self._install(replace(package, recipe=recipe))

    def _add_what_it_needs(self, name: str, left_out: list[str]) -> None:
        """Install the requirements that only the build has shown. The frameworks stay as they are."""
        env = with_needs(self.env, self.session.call(remote.env_needs.python_needs, prefix=self.prefix))
        missing = {dependency.name for dependency in pip_spec.missing_dependencies(name, env)} - set(left_out)
        lines = [line for line in (env.requires or {}).get(name, ()) if pip_spec.name_of(line) in missing]
        wanted = [line for line in lines if not pip_spec.is_for_an_extra(line)]
        if wanted:
            staying = [f"{package}=={env.pip[package]}" for package in sorted(framework_packages() & env.pip.keys())]
            self.pip("install", *self.options, *staying, *wanted)
            self.env = read_env(self.session, self.prefix)

    def install(self, name: str, entry: dict[str, str], recipe: Recipe) -> None:
        source = {key: entry[key] for key in _SOURCE_KEYS if key in entry}
        before = self.session.call(remote.builds.changed_at, prefix=self.prefix)
        details = self._install_somehow(_Package(name, source, recipe))
        recorded = source | {key: details[key] for key in BUILD_KEYS if key in details}
        own_name = self.session.call(
            remote.builds.record, prefix=self.prefix, name=name, before=before, options=recipe.options, entry=recorded
        )
        self.env = read_env(self.session, self.prefix)
        if recipe.may_need_more:
            self._add_what_it_needs(own_name, recipe.left_out)
