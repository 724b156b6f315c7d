"""The facts that roles see: Ansible's names, and the resolved stack as `provision`."""

import re
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import Any

from packaging.requirements import Requirement

from provision.inventory.templating import Lazy
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError
from provision.model.facts import Account, Conda, Facts
from provision.model.settings import AUTO, UNMANAGED, EnvWish, Settings
from provision.model.stack import Driver, Env, Stack, Toolkit
from provision.model.versions import cut, major
from provision.stack import packaging, sources
from provision.stack.conda_homes import conda_of
from provision.stack.cudnn import apt_packages
from provision.stack.situation import problem
from provision.stack.tables import row, table


def _ansible_facts(facts: Facts) -> dict[str, Any]:
    return {
        "architecture": facts.arch,
        "distribution": facts.distribution.title(),
        "distribution_major_version": str(facts.release).split(".")[0],
        "distribution_release": facts.codename,
        "distribution_version": facts.release,
        "hostname": facts.hostname.split(".")[0],
        "kernel": facts.kernel.running,
        "os_family": "Debian" if facts.packages else facts.distribution.title(),
        "processor_vcpus": facts.cpus,
        "user_dir": facts.accounts[facts.login].home,
        "user_id": facts.login,
    }


class StackView:
    """Plain lists and mappings, described in docs/roles.md."""

    def __init__(self, settings: Settings, facts: Facts, stack: Stack) -> None:
        self.settings, self.facts, self.stack = settings, facts, stack
        self.mirror = sources.mirror_urls(settings.mirror)
        accounts = filter(None, map(facts.accounts.get, settings.accounts(facts.login)))
        self.accounts = [account for account in accounts if account.home_exists]

    def _repository(self) -> dict[str, str]:
        distribution, arch = sources.repository_name(self.facts)
        url = f"{self.mirror['nvidia']}/compute/cuda/repos/{distribution}/{arch}/"
        release = row("ubuntu", "releases", release=self.facts.release) or table("ubuntu", "releases")[-1]
        return {
            "name": f"cuda-{distribution}-{arch}",
            "url": url,
            "keyring": "/usr/share/keyrings/cuda-archive-keyring.gpg",
            "keyring_package": f"{url}cuda-keyring_{release['keyring']}_all.deb",
        }

    def _driver(self, driver: Driver) -> dict[str, Any]:
        return asdict(driver) | {
            "branch": driver.branch,
            "packages": packaging.driver_packages(driver, self.facts),
            "outgoing": packaging.outgoing_packages(driver, self.facts),
            "build_packages": packaging.build_packages(self.facts) if packaging.uses_dkms(driver, self.facts) else [],
        }

    def _toolkit(self, toolkit: Toolkit) -> dict[str, Any]:
        cudnn: dict[str, Any] | None = None
        if toolkit.cudnn:
            cudnn = vars(toolkit.cudnn) | {
                "archive": sources.nvidia_file(toolkit.cudnn.archive, self.mirror, self.facts)
            }
            cudnn["packages"] = apt_packages(toolkit.cudnn.version, toolkit.version)
            build = f"*+cuda{major(toolkit.version)}.*" if major(toolkit.cudnn.version) == 8 else "*"
            cudnn["apt_version"] = f"{toolkit.cudnn.version}[.-]{build}"
        return vars(toolkit) | {
            "home": f"/usr/local/cuda-{toolkit.version}",
            "packages": packaging.toolkit_packages(toolkit),
            "has_nvcc": not toolkit.components
            or any(re.search("compiler|nvcc|toolkit|build", x) for x in toolkit.components),
            "local_repo": sources.nvidia_file(toolkit.local_repo, self.mirror, self.facts),
            "cudnn": cudnn,
        }

    def _conda(self, account: Account) -> Conda | None:
        wish, conda = self.settings.conda, conda_of(self.settings.conda, account)
        if conda is None and any(
            account.name in self.settings.users_of(env, self.facts.login) for env in self.settings.envs
        ):
            hint = "give its place with `conda: {distribution: unmanaged, prefix: ...}`, or let provision install it"
            raise InputError(problem(f"{account.name} has no conda for the envs", [wish.cite], hint=hint))
        if conda and conda not in account.condas and (wish.prefix or "~")[0] == "/" and len(self.accounts) > 1:
            hint = "start the prefix with ~/, so that each has its own"
            raise InputError(problem(f"several accounts would each own {wish.prefix}", [wish.cite], hint=hint))
        return conda

    def _user(self, account: Account) -> dict[str, Any]:
        conda, distribution = self._conda(account), self.settings.conda.distribution
        installer = sources.conda_installer(
            "miniforge" if distribution in (AUTO, UNMANAGED) else distribution, self.mirror, self.facts
        )
        outside = conda is not None and conda not in account.condas and not conda.prefix.startswith(account.home + "/")
        return {
            "name": account.name,
            "group": account.group,
            "home": account.home,
            "conda": conda and conda.prefix,
            "conda_needs_folder": outside,
            "installer": asdict(installer),
        }

    def _pip_args(self, env: Env) -> list[str]:
        arguments = ["--index-url", self.mirror["pypi"]] if "pypi" in self.mirror else []
        for framework in env.frameworks:
            if framework.index:
                arguments += ["--extra-index-url", f"{self.mirror['torch']}/{framework.index}"]
            if framework.find_links:
                arguments += ["--find-links", f"{self.mirror['torch']}/{framework.find_links}"]
        return arguments

    def _env(self, wish: EnvWish, env: Env, account: Account, conda: Conda) -> dict[str, Any]:
        prefix = f"{conda.envs_folder}/{env.name}"
        libraries = (
            [f"/usr/local/cuda-{env.toolkit}/{x}" for x in ("lib64", "extras/CUPTI/lib64")] if env.toolkit else []
        )
        if any(framework.needs_own_library_path for framework in env.frameworks):
            site = f"{prefix}/lib/python{cut(env.python, 2)}/site-packages"
            libraries += [f"{site}/nvidia/{name}/lib" for name in table("tensorflow", "cuda_wheels")]
        from_conda = [spec for framework in env.frameworks for spec in framework.conda]
        from_pip = [*(spec for framework in env.frameworks for spec in framework.pip), *wish.pip]
        declared = [f"conda:{CondaSpec.parse(spec).name}" for spec in (*wish.conda, *from_conda)]
        declared += [f"pip:{each.name}" for each in map(Requirement, from_pip) if not each.marker]
        channels = [*wish.channels, *self.settings.conda.channels, *["conda-forge"] * bool(from_conda)]
        return {
            "name": env.name,
            "user": account.name,
            "prefix": prefix,
            "conda": f"{conda.prefix}/bin/conda",
            "python": env.python,
            "channels": list(dict.fromkeys(channels)),
            "conda_packages": list(wish.conda),
            "conda_frameworks": from_conda,
            "pip": from_pip,
            "declared": declared,
            "pip_args": self._pip_args(env),
            "library_path": [] if self.settings.ld_library_path == "never" else libraries,
        }

    def _installed_envs(self) -> list[tuple[EnvWish, Env, Account, Conda]]:
        return [
            (wish, env, account, conda)
            for wish, env in zip(self.settings.envs, self.stack.envs, strict=True)
            for account in self.accounts
            if account.name in self.settings.users_of(wish, self.facts.login) and (conda := self._conda(account))
        ]

    def foreign_envs(self) -> dict[str, InputError]:
        """Declared envs that someone else made, by folder, each with the error for a plan that would change it."""
        hint = "set `adopt: true` in the env to let provision change it, or choose another name"
        return {
            f"{conda.envs_folder}/{env.name}": InputError(
                problem(f"{account.name}'s env `{env.name}` was not made by provision", [wish.cite], hint=hint)
            )
            for wish, env, account, conda in self._installed_envs()
            if env.name in conda.envs and not conda.envs[env.name].ours and not wish.adopt
        }

    def variables(self) -> dict[str, Any]:
        settings, envs = self.settings, self._installed_envs()
        return {
            "gpus": [gpu.address for gpu in self.facts.gpus] if settings.gpu == AUTO else [],
            "kernel": {"running": self.facts.kernel.running, "next": self.facts.kernel.next},
            "mirror": {name: self.mirror.get(name) for name in ("apt", "nvidia", "conda", "pypi", "torch")},
            "exports": any(cite.text == "shell" for cite in settings.roles),
            "repository": self._repository(),
            "driver": self._driver(self.stack.driver) if self.stack.driver else None,
            "driver_patterns": list(packaging.DRIVER_PATTERNS),
            "toolkits": [self._toolkit(toolkit) for toolkit in self.stack.toolkits],
            "manage_cuda": settings.toolkits[0].version != UNMANAGED,
            "ld_library_path": settings.ld_library_path,
            "conda": {
                "managed": settings.conda.distribution != UNMANAGED,
                "channels": list(settings.conda.channels),
                "accept_tos": settings.conda.accept_tos,
            },
            "users": [self._user(account) for account in self.accounts],
            "envs": [self._env(*entry) for entry in envs],
            "frameworks": [
                {"env": env.name, "user": account.name, "prefix": f"{conda.envs_folder}/{env.name}"}
                | {
                    "name": framework.name,
                    "version": framework.version,
                    "companions": list(framework.companions),
                }
                for _, env, account, conda in envs
                for framework in env.frameworks
            ],
        }


def fact_variables(facts: Facts, view: Callable[[], StackView]) -> dict[str, Any]:
    """The stack is resolved only if a role uses it."""
    named = _ansible_facts(facts)
    prefixed = {f"ansible_{name}": value for name, value in named.items()}
    return {"ansible_facts": named, **prefixed, "provision": Lazy(cache(lambda: view().variables()))}
