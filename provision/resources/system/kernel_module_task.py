"""The `kernel_module` task: builds a module for the next kernel, or has it loaded or unloaded."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from provision import remote
from provision.downloads.session import Session
from provision.facts.kernel import KERNELS
from provision.facts.parsers import loaded_driver
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.versions import Version
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import State
from provision.transport.calls import Call
from provision.transport.session import CommandFailed

_MODULE_NAME = re.compile(r"[\w-]+")
# Matches `version:        580.95.05` in the output of modinfo.
_MODINFO_FIELD = re.compile(r"(?m)^(\w+):\s+(.*)$")
_MAX_STATUS_BYTES = 1 << 16
_NO_SUCH_PROGRAM = 127  # an exit status


class _LoadedModule(NamedTuple):
    version: str
    flavour: str | None  # `open` or `proprietary`, which only NVIDIA's module tells


class _ReloadReason(NamedTuple):
    text: str
    terms: tuple[str, ...]  # the same, for a change's `actions`


def _wrong_version(loaded: str, wanted: str) -> _ReloadReason:
    return _ReloadReason(f"{loaded} is loaded, not {wanted}", (f"loaded={loaded}", f"wanted={wanted}"))


def _will_change_boot(state: State) -> bool:
    """Return whether earlier steps may change which modules the next boot loads."""
    has_new_files = any(path.startswith(("/boot/", "/etc/modprobe.d/")) for path in state.files)
    return state.uncertain or state.reboot_due or has_new_files


def _has_booted_as_it_is(state: State) -> bool:
    """Return whether a reboot was asked for and has happened, and nothing that bears on a boot has changed since."""
    awaited = state.awaited_boot
    kernel = state.kernel
    if awaited is None or _will_change_boot(state):
        return False
    return awaited["after"] != kernel.boot_id and awaited["inputs"] == kernel.inputs


class ModuleNotBuilt(HostError):
    """DKMS has failed. Its log has the cause."""


class ModuleNotLoaded(HostError):
    """modprobe has failed. The kernel's log has the cause."""


@dataclass(frozen=True, kw_only=True)
class KernelModule(Resource):
    """Builds a module for the next kernel, or has it loaded or unloaded. It asks for a reboot where that takes one."""

    name: str = arg("name", "The module")
    state: str = arg("name", "The state to bring it to", choices=("built", "loaded", "unloaded"))
    kernel: str = arg("name", "The kernel that boots next")
    version: str | None = arg("name", "The module's version, or the start of it", None)
    file: str | None = arg("name", "Another name that the module's file may have", None)

    @property
    def subject(self) -> str:
        return self.name

    def expand(self) -> Iterable[Resource]:
        if not _MODULE_NAME.fullmatch(self.name):
            raise self.origin.error(f"`{self.name}` is not a module's name", "give it as `lsmod` shows it")
        return [self]

    @property
    def _sysfs_folder(self) -> str:
        return f"/sys/module/{self.name.replace('-', '_')}"

    @property
    def _modinfo_calls(self) -> list[Call[Any]]:
        """Reads what the next kernel has on disk, under each name that the module may have."""
        names = [self.name, self.file] if self.file else [self.name]
        return [Call(remote.commands.run, argv=["modinfo", "-k", self.kernel, name]) for name in names]

    @property
    def _loaded_files(self) -> Call[Any]:
        """Reads the files that are there while the module is loaded."""
        patterns = [self._sysfs_folder, f"{self._sysfs_folder}/version", f"/proc/driver/{self.name}/version"]
        return Call(remote.files.find, patterns=patterns, content=_MAX_STATUS_BYTES)

    @property
    def _load_state_file(self) -> Call[Any]:
        return Call(remote.files.find, patterns=[f"{self._sysfs_folder}/initstate"], content=_MAX_STATUS_BYTES)

    def reads(self) -> list[Call[Any]]:
        if self.state == "built":
            return self._modinfo_calls
        return [*self._modinfo_calls, self._loaded_files, self._load_state_file, KERNELS]

    def _module_on_disk(self, state: State) -> dict[str, str] | None:
        """Return modinfo's fields for the module that the next kernel has, or None if it has none."""
        for call in self._modinfo_calls:
            result = state.value(call)
            if result["status"] == 0:
                return dict(_MODINFO_FIELD.findall(result["stdout"]))
        return None

    def _is_loaded(self, state: State) -> bool:
        # A module that fails to load has its folder too for some seconds, and each nvidia-smi tries that anew.
        for file in state.matches(self._load_state_file):
            if file.text.strip() in ("coming", "going"):
                return False
        return bool(state.matches(self._loaded_files))

    def _loaded_module(self, state: State) -> _LoadedModule:
        sysfs_version = ""
        proc_version = ""
        for file in state.matches(self._loaded_files):
            if file.path.startswith("/proc/"):
                proc_version = file.text.strip()
            elif file.path.endswith("/version"):
                sysfs_version = file.text.strip()
        driver = loaded_driver(proc_version)
        if driver:
            return _LoadedModule(*driver)
        return _LoadedModule(sysfs_version, flavour=None)

    def _difference_from_next_boot(self, state: State) -> _ReloadReason | None:
        """Return how the module in memory differs from the one that the next boot should load, if it does."""
        loaded = self._loaded_module(state)
        if self.version and not Version(loaded.version).is_release_of(self.version):
            return _wrong_version(loaded.version, self.version)
        if state.uncertain and loaded.version == self.version:
            return None  # what is on disk is about to be this one again

        on_disk = self._module_on_disk(state) or {}
        if "version" in on_disk and on_disk["version"] != loaded.version:
            return _wrong_version(loaded.version, on_disk["version"])
        if loaded.flavour and "license" in on_disk:
            flavour_on_disk = "proprietary" if on_disk["license"] == "NVIDIA" else "open"
            if loaded.flavour != flavour_on_disk:
                return _ReloadReason(f"the {loaded.flavour} module is loaded", (f"loaded={loaded.flavour}",))
        return None

    def change(self, state: State) -> Change | None:
        if self.state == "built":
            return self._change_to_build(state)
        if self.state == "unloaded":
            return self._change_to_unload(state)
        if self._is_loaded(state):
            return self._change_to_reload(state)
        return self._change_to_load(state)

    def _change_to_build(self, state: State) -> Change | None:
        on_disk = self._module_on_disk(state)
        if on_disk is not None and Version(on_disk.get("version", "")).is_release_of(self.version or ""):
            return None
        summary = f"{self.name} module for kernel {self.kernel}"
        return Change("+", summary, actions=("build", self.name, self.kernel), provisional=state.uncertain)

    def _change_to_unload(self, state: State) -> Change | None:
        if not self._is_loaded(state):
            return None
        if _has_booted_as_it_is(state):
            hint = "look for it in /etc/modules, /etc/modules-load.d and the kernel's command line, then reboot"
            raise HostError(f"{self.name} was loaded at boot although it is blacklisted", hint=hint)
        return Change("~", f"reboot to unload {self.name}", actions=("reboot", "unload", self.name), reboot=True)

    def _change_to_reload(self, state: State) -> Change | None:
        reason = self._difference_from_next_boot(state)
        if reason is None and state.driver_will_change:
            reason = _ReloadReason("its packages change", ("new-packages",))
        if reason is None:
            return None
        if _has_booted_as_it_is(state):
            hint = "an old copy may be in the initramfs: rebuild that, then reboot"
            raise HostError(f"{self.name}: {reason.text}, even after a boot", hint=hint)
        summary = f"reboot to reload {self.name}: {reason.text}"
        return Change("~", summary, actions=("reboot", "reload", self.name, *reason.terms), reboot=True)

    def _change_to_load(self, state: State) -> Change:
        is_boot_awaited = state.awaited_boot is not None or state.kernel.next != state.kernel.running
        if _will_change_boot(state) or (is_boot_awaited and not _has_booted_as_it_is(state)):
            return Change("~", f"reboot to load {self.name}", actions=("reboot", "load", self.name), reboot=True)
        # Another boot would end the same way; modprobe either loads it or says why not.
        return Change("~", f"load {self.name}", actions=("modprobe", self.name))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint()  # the module follows the packages, which a rollback restores

    def predict(self, state: State, change: Change) -> None:
        if self.state == "built":
            state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        # A change that is a reboot never comes here, since the engine carries those out.
        if self.state == "built":
            self._build(session)
        else:
            self._load(session)

    def _load(self, session: Session) -> None:
        try:
            session.run_job(["modprobe", self.name])
        except CommandFailed as error:
            message = f"the {self.name} module did not load at boot, and does not load now"
            raise ModuleNotLoaded(message, error.problem.causes, "see `dmesg` on the host") from None

    def _build(self, session: Session) -> None:
        if session.run_readonly(["dkms", "--version"])["status"] == _NO_SUCH_PROGRAM:
            causes = ["no package has brought it, and DKMS is not installed to build it"]
            hint = "if you use your own copy of the `driver` role, copy the bundled one again; or boot an older kernel"
            raise HostError(f"kernel {self.kernel} has no {self.name} module", causes, hint)
        try:
            self._reinstall_recorded_modules(session)
            session.run_job(["dkms", "autoinstall", "-k", self.kernel])
        except CommandFailed as error:
            message = f"the {self.name} module could not be built for kernel {self.kernel}"
            raise ModuleNotBuilt(
                message, error.problem.causes, "the host was not rebooted; see `dkms status`"
            ) from None

    def _reinstall_recorded_modules(self, session: Session) -> None:
        """DKMS goes by its own records, and would pass over a module that it installed and someone deleted."""
        # Matches `nvidia/580.95.05, 6.8.0-90-generic, x86_64: installed`. Old versions write `, ` for the slash.
        installed_module = rf"(?m)^({self.name}[\w-]*)(?:/|, )([\d.]+), {re.escape(self.kernel)}, \S+: installed"
        status = session.run_readonly(["dkms", "status"])["stdout"]
        for name, version in re.findall(installed_module, status):
            if Version(version).is_release_of(self.version or ""):
                session.run_job(["dkms", "install", "--force", "-m", name, "-v", version, "-k", self.kernel])


TASK = KernelModule
