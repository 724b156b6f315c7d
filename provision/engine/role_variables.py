"""The resolved stack, as roles see it in `provision`."""

import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from provision.engine.env_variables import Copy, as_locked, env_variables, framework_variables, under_lock
from provision.model.driver_names import DRIVER_PATTERNS, SIGNED_MODULE, kernel_metapackages
from provision.model.errors import InputError
from provision.model.facts import Account, Conda, Facts
from provision.model.lock import HostLock
from provision.model.secrets import without_credentials
from provision.model.settings import AUTO, UNMANAGED, EnvWish, Settings
from provision.model.stack import Driver, Env, Stack, Toolkit
from provision.model.versions import cut
from provision.stack import packaging, sources
from provision.stack.conda_homes import conda_of
from provision.stack.cudnn import apt_packages, apt_version
from provision.stack.locking import Honoured
from provision.stack.situation import problem
from provision.stack.tables import Tables
from provision.stack.toolkit_packages import cublas_versions, toolkit_packages

_START_UP_FILES = (".bashrc", ".bash_profile", ".profile", ".zshrc")
_ADDED_TO_A_TOOLKIT = (
    "/usr/local/cuda-{}/nvvm/bin/gcc",
    "/usr/local/cuda-{}/nvvm/bin/g++",
    "/etc/ld.so.conf.d/provision-cuda-{}.conf",
)


class StackView:
    """Plain lists and mappings, described in docs/roles.md."""

    def __init__(
        self,
        settings: Settings,
        facts: Facts,
        stack: Stack,
        tables: Tables,
        lock: Honoured | None,
        may_update: bool,
        replaced_by_unfinished_run: Callable[[], list[str]],
    ) -> None:
        """`may_update` is whether this run may move an installed driver to its branch's newest release."""
        self.may_update = may_update
        self.replaced_by_unfinished_run = replaced_by_unfinished_run
        self.lock, self.seeds = (lock.in_force, lock.seeds) if lock else (HostLock(""), {})
        self.settings, self.facts, self.stack, self.tables = settings, facts, stack, tables
        self.mirror = sources.mirror_for(settings.mirror, facts.arch)
        accounts = filter(None, map(facts.accounts.get, settings.accounts(facts.login)))
        self.accounts = [account for account in accounts if account.home_exists]

    @property
    def _names_a_mirror(self) -> bool:
        """Whether the inventory says where everything comes from, be it `official`. `auto` writes nothing down."""
        return self.settings.mirror.cite is not None and not self.settings.mirror.measure

    def _mirror(self) -> dict[str, Any]:
        """A source that a named mirror lacks has its official address, so that roles take an earlier mirror out."""
        mirror = asdict(self.mirror)
        if self._names_a_mirror:
            official = self.tables.get("sources", "official")
            mirror |= {source: mirror[source] or official[source] for source in ("apt", "pypi")}
        return mirror

    def _conda_mirror(self) -> dict[str, Any]:
        """For the same reason these settings are not empty where a named mirror has no channels."""
        settings = self.mirror.condarc()
        return {"mirrored_channels": {}} if self._names_a_mirror and not settings else settings

    def _repository(self) -> dict[str, Any]:
        """Our own entry is stale too if it has another mirror's address, or a password."""
        repository = sources.repository(self.mirror, self.facts, self.tables)
        if self._names_a_mirror or "nvidia" in self.settings.mirror.urls:
            own_file = f"/etc/apt/sources.list.d/{repository['name']}.list"
            wanted = without_credentials(repository["url"]).rstrip("/")
            is_stale = any(entry.file == own_file and entry.url != wanted for entry in self.facts.nvidia_sources)
            if is_stale and own_file not in repository["stale_files"]:
                repository["stale_files"].append(own_file)
        return repository

    def _refuse_plain_http(self, copy: Copy, channels: list[str]) -> None:
        """conda runs a package's scripts, and checks it only against an index that comes from the same place."""
        addresses = list(channels)
        for wish in (self.settings.mirror, *self.settings.mirror.others):
            mirrored = sources.carried_by(wish, self.facts.arch).get("channels", {})
            addresses += [url for name, url in mirrored.items() if name in channels]
        if url := next((url for url in addresses if url.startswith("http://")), None):
            message = f"root would install the shared env `{copy.wish.name}` from {without_credentials(url)}, unchecked"
            hint = "use an https:// address, with `mirror: {ca: FILE}` for a private CA; or take out `shared`"
            raise InputError(problem(message, [copy.wish.cite], hint=hint))

    def _kernel(self) -> dict[str, Any]:
        kernel = self.facts.kernel
        can_be_built = kernel.newest != kernel.next and kernel.newest in kernel.with_headers
        return {
            "running": kernel.running,
            "next": kernel.next,
            "passed_over": kernel.newest if can_be_built else None,
            "has_grub": kernel.has_grub,
        }

    def _what_keeps_the_driver(self, driver: Driver) -> str:
        """Say what would let the driver move on, for a kernel whose signed module needs that."""
        if not driver.managed:
            return "update the driver yourself, or take out `driver: unmanaged`"
        if not self.facts.kernel.follows_newest:
            return f"GRUB is set to start {self.facts.kernel.next}; set GRUB_DEFAULT=0 and run `sudo update-grub`"
        if driver.version != driver.branch:
            return f"set `driver: {driver.branch}`, with no exact version"
        return "if its branch has ended, name a current one in `driver`"

    def _freed_kernel_packages(self, driver: Driver) -> list[str]:
        """Return the metapackages that were held for signed modules, if DKMS takes over from those."""
        names = kernel_metapackages(self.facts.packages)
        if driver.signed or not any(self.facts.packages[name].held for name in names):
            return []
        if self.facts.driver and self.facts.driver.signed:
            return names
        was_signed = any(SIGNED_MODULE.fullmatch(name) for name in self.replaced_by_unfinished_run())
        return names if was_signed else []

    def _driver(self, driver: Driver) -> dict[str, Any]:
        facts = self.facts
        locked = self.lock.driver.packages if self.lock.driver else {}
        packages = []
        for spec in packaging.driver_packages(driver, facts):
            # The lock may have the driver under other metapackages than we would choose.
            is_metapackage = spec.startswith(("nvidia-", "cuda-", "libcuda1"))
            if not locked or not is_metapackage or spec.partition("=")[0] in locked:
                packages.append(spec)
        is_retaken = packaging.is_retaken(driver, facts)
        is_dpkg_unfinished = not all(package.installed for package in facts.packages.values())
        updates = self.may_update and driver.kept and driver.version == driver.branch
        return asdict(driver) | {
            "branch": driver.branch,
            "locked": locked,
            "packages": packages,
            "fabric_manager": bool(packaging.fabric_manager_packages(driver, facts)),
            "needs_ib_umad": facts.nvswitch_behind_infiniband,
            "retaken": is_retaken,
            "goes_in_first": is_retaken or (is_dpkg_unfinished and (updates or not driver.kept)),
            "updates": updates,
            "to_move_on": self._what_keeps_the_driver(driver),
            "module_file": packaging.module_file(facts, driver.version, driver.modules),
            "replaces_runfile": bool(facts.driver and facts.driver.source == "runfile" and driver.managed),
            "runs": driver.kept and facts.driver_works,
            "outgoing": [name for name in packaging.outgoing_packages(driver, facts) if name not in locked],
            "build_packages": packaging.build_packages(facts) if packaging.uses_dkms(driver, facts) else [],
            "signed_modules": packaging.signed_module_packages(driver, facts),
            "held_kernel_packages": packaging.held_kernel_packages(driver, facts) if driver.managed else [],
            "freed_kernel_packages": self._freed_kernel_packages(driver),
            "is_pinned_out": driver.source == "nvidia" and facts.cuda_pin_blocks_driver,
        }

    def _toolkit(self, toolkit: Toolkit) -> dict[str, Any]:
        cudnn: dict[str, Any] | None = None
        locked = self.lock.toolkit(toolkit.version)
        if toolkit.cudnn:
            cudnn = vars(toolkit.cudnn) | {
                "archive": sources.nvidia_file(toolkit.cudnn.archive, self.mirror, self.facts)
            }
            cudnn["locked"] = locked.cudnn.packages if locked and locked.cudnn else {}
            cudnn["packages"] = apt_packages(toolkit.cudnn.version, toolkit.version)
            cudnn["apt_version"] = apt_version(toolkit.cudnn.version, toolkit.version)
            cudnn["apt_pin"] = apt_version(cut(toolkit.cudnn.version, 3), toolkit.version)
        cublas = cublas_versions(toolkit, [*self.facts.toolkit_versions, *(t.version for t in self.stack.toolkits)])
        packages = toolkit_packages(toolkit)
        if not toolkit.components:
            packages += [f"{name}={version}" for name, version in cublas.items()]
        return vars(toolkit) | {
            "home": f"/usr/local/cuda-{toolkit.version}",
            "packages": packages,
            "cublas": cublas,
            "locked": locked.packages if locked else {},
            "has_nvcc": not toolkit.components
            or any(re.search("compiler|nvcc|toolkit|build", x) for x in toolkit.components),
            "local_repo": sources.nvidia_file(toolkit.local_repo, self.mirror, self.facts),
            "cudnn": cudnn,
        }

    def _conda(self, account: Account) -> Conda | None:
        wish, conda = self.settings.conda, conda_of(self.settings.conda, account)
        if conda is None and any(
            account.name in self.settings.users_of(env, self.facts.login) for env in self.settings.present_envs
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
            "shell": account.shell.rpartition("/")[2],
            "home": account.home,
            "conda": conda and conda.prefix,
            "conda_needs_folder": outside,
            "installer": asdict(installer),
        }

    def copies(self, wish: EnvWish) -> list[Copy]:
        accounts = [a for a in self.accounts if a.name in self.settings.users_of(wish, self.facts.login)]
        if wish.shared:
            return [Copy(wish, "root", [account.name for account in accounts], self.facts.shared_conda)]
        return [Copy(wish, a.name, [a.name], conda) for a in accounts if (conda := self._conda(a))]

    def foreign_envs(self) -> dict[str, InputError]:
        """Declared envs that someone else made, by folder, each with the error for a plan that would change it."""
        hint = "set `adopt: true` in the env to let provision change it, or choose another name"
        return {
            copy.prefix: InputError(
                problem(f"{copy.owner}'s env `{wish.name}` was not made by provision", [wish.cite], hint=hint)
            )
            for wish in self.settings.envs
            for copy in self.copies(wish)
            if copy.installed and not copy.installed.ours and not wish.adopt
        }

    def name_clashes(self) -> list[str]:
        """`conda activate` finds the shared env first."""
        shared = {env.name for env in self.settings.envs if env.shared and env.absent} ^ {
            *self.facts.shared_conda.envs,
            *(env.name for env in self.settings.envs if env.shared),
        }
        own = {(a.name, name) for a in self.accounts for conda in a.condas for name in conda.envs}
        own |= {(copy.owner, e.name) for e in self.settings.present_envs if not e.shared for copy in self.copies(e)}
        return [
            f"the shared env {name} hides {user}'s own of that name" for user, name in sorted(own) if name in shared
        ]

    def _env(self, copy: Copy, env: Env) -> dict[str, Any]:
        variables = env_variables(self.settings, self.mirror, copy, env)
        if locked := self.lock.env(env.name, copy.owner):
            return under_lock(variables, locked, is_whole=True)
        seed = self.seeds.get(env.name)
        if copy.wish.shared and (seed or not copy.installed):
            self._refuse_plain_http(copy, variables["channels"])
        return under_lock(variables, seed, is_whole=False) if seed and not copy.installed else variables

    def variables(self) -> dict[str, Any]:
        settings = self.settings
        pairs = zip(settings.present_envs, self.stack.envs, strict=True)
        copies = [
            (copy, as_locked(env, self.lock.env(env.name, copy.owner)))
            for wish, env in pairs
            for copy in self.copies(wish)
        ]
        shared = {
            "prefix": self.facts.shared_conda.prefix,
            "envs": self.facts.shared_conda.envs_folder,
            "installer": asdict(sources.conda_installer("miniforge", self.mirror, self.facts)),
        }
        return {
            "gpus": [gpu.address for gpu in self.facts.gpus] if settings.gpu == AUTO else [],
            "kernel": self._kernel(),
            "mirror": self._mirror(),
            "exports": any(cite.text == "shell" for cite in settings.roles),
            "repository": self._repository(),
            "driver": self._driver(self.stack.driver) if self.stack.driver else None,
            "driver_patterns": list(DRIVER_PATTERNS),
            "toolkits": [self._toolkit(toolkit) for toolkit in self.stack.toolkits],
            "absent_toolkits": list(settings.absent_toolkits),
            "absent_toolkit_files": [path.format(v) for v in settings.absent_toolkits for path in _ADDED_TO_A_TOOLKIT],
            "default_toolkit": next((toolkit.version for toolkit in self.facts.toolkits), None),
            "toolkits_to_come": [
                t.version for t in self.stack.toolkits if t.version not in self.facts.toolkit_versions
            ],
            "manage_cuda": settings.toolkits[0].version != UNMANAGED,
            "newest_cuda": self.stack.newest_cuda,
            "ld_library_path": settings.ld_library_path,
            "conda": {
                "managed": settings.conda.distribution != UNMANAGED,
                "channels": list(settings.conda.channels),
                "accept_tos": settings.conda.accept_tos,
                "mirror_settings": self._conda_mirror(),
                "shared": shared if any(env.shared for env in settings.present_envs) else None,
            },
            "users": [self._user(account) for account in self.accounts],
            "start_up_files": [
                {"user": a.name, "path": f"{a.home}/{x}"} for a in self.accounts for x in _START_UP_FILES
            ],
            "envs": [self._env(copy, env) for copy, env in copies],
            "absent_envs": [copy.place() for wish in settings.envs if wish.absent for copy in self.copies(wish)],
            "frameworks": [entry for copy, env in copies for entry in framework_variables(copy, env)],
        }
