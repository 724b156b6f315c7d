import re
from collections.abc import Iterable
from dataclasses import dataclass

from provision.facts.kernel import KERNELS
from provision.facts.parsers import loaded_driver
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.versions import matches
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import State
from provision.transport.agent import Call, call
from provision.transport.session import CommandFailed, Session


def _will_change_boot(state: State) -> bool:
    has_new_files = any(path.startswith(("/boot/", "/etc/modprobe.d/")) for path in state.files)
    return state.uncertain or state.reboot_due or has_new_files


@dataclass(frozen=True, kw_only=True)
class KernelModule(Resource):
    """A module built for the next kernel, loaded or unloaded. A difference in what is loaded asks for the reboot."""

    name: str = arg("name", "The module")
    state: str = arg("name", "How it should be", choices=("built", "loaded", "unloaded"))
    kernel: str = arg("name", "The kernel that boots next")
    version: str | None = arg("name", "Its version, or the start of it", None)
    file: str | None = arg("name", "Another name that its file may have", None)

    def expand(self) -> Iterable[Resource]:
        if not re.fullmatch(r"[\w-]+", self.name):
            raise self.origin.error(f"`{self.name}` is not a module's name", "give it as `lsmod` shows it")
        return [self]

    @property
    def _on_disk(self) -> list[Call]:
        return [call("run", argv=["modinfo", "-k", self.kernel, name]) for name in (self.name, self.file) if name]

    @property
    def _in_memory(self) -> Call:
        folder = f"/sys/module/{self.name.replace('-', '_')}"
        return call(
            "find",
            patterns=[folder, f"{folder}/version", f"/proc/driver/{self.name}/version"],
            content=1 << 16,
        )

    def reads(self) -> list[Call]:
        if self.state == "built":
            return self._on_disk
        return [*self._on_disk, self._in_memory, self._load_state, KERNELS]

    @property
    def _load_state(self) -> Call:
        return call("find", patterns=[f"/sys/module/{self.name.replace('-', '_')}/initstate"], content=1 << 16)

    def _is_loaded(self, state: State) -> bool:
        """A module that fails to load has its folder too for some seconds, and each nvidia-smi tries that anew."""
        is_on_its_way = any(info.text.strip() in ("coming", "going") for info in state.matches(self._load_state))
        return bool(state.matches(self._in_memory)) and not is_on_its_way

    def _built(self, state: State) -> dict[str, str] | None:
        outputs = [result["stdout"] for result in map(state.value, self._on_disk) if result["status"] == 0]
        return dict(re.findall(r"(?m)^(\w+):\s+(.*)$", outputs[0])) if outputs else None

    def _right_on_disk(self, state: State) -> bool:
        built = self._built(state)
        return built is not None and matches(built.get("version", ""), self.version or "")

    def _loaded_differs(self, state: State) -> str | None:
        """Why the module in memory is not the one that the next boot would load."""
        found = {info.path.split("/")[1]: info.text.strip() for info in state.matches(self._in_memory)}
        built = self._built(state) or {}
        version, flavour = loaded_driver(found.get("proc", "")) or (found["sys"], None)
        if self.version and not matches(version, self.version):
            return f"{version} is loaded, not {self.version}"
        if state.uncertain and version == self.version:  # what is on disk is about to be this one again
            return None
        if version != built.get("version", version):
            return f"{version} is loaded, not {built['version']}"
        on_disk = "proprietary" if built.get("license") == "NVIDIA" else "open"
        return f"the {flavour} module is loaded" if flavour and "license" in built and flavour != on_disk else None

    def _has_booted_as_it_is(self, state: State) -> bool:
        """Whether a reboot was asked for and has happened, and nothing that bears on a boot has changed since."""
        awaited, kernel = state.awaited_boot, state.kernel
        if awaited is None or _will_change_boot(state):
            return False
        return awaited["after"] != kernel.boot_id and awaited["inputs"] == kernel.inputs

    def _change_to_unloaded(self, state: State) -> Change | None:
        if not self._is_loaded(state):
            return None
        if self._has_booted_as_it_is(state):
            hint = "look for it in /etc/modules, /etc/modules-load.d and the kernel's command line, then reboot"
            raise HostError(f"{self.name} was loaded at boot although it is blacklisted", hint=hint)
        return Change("~", f"reboot to unload {self.name}", reboot=True)

    def _change_to_reloaded(self, state: State) -> Change | None:
        why = self._loaded_differs(state) or ("its packages change" if state.driver_will_change else None)
        if why is None:
            return None
        if self._has_booted_as_it_is(state):
            hint = "an old copy may be in the initramfs: rebuild that, then reboot"
            raise HostError(f"{self.name}: {why}, even after a boot", hint=hint)
        return Change("~", f"reboot to reload {self.name}: {why}", reboot=True)

    def _change_to_loaded(self, state: State) -> Change:
        kernel = state.kernel
        is_awaited = state.awaited_boot is not None or kernel.next != kernel.running
        if _will_change_boot(state) or (is_awaited and not self._has_booted_as_it_is(state)):
            return Change("~", f"reboot to load {self.name}", reboot=True)
        # Another boot would end the same way; modprobe either loads it or says why not.
        return Change("~", f"load {self.name}")

    def change(self, state: State) -> Change | None:
        if self.state == "built":
            summary = f"{self.name} module for kernel {self.kernel}"
            return None if self._right_on_disk(state) else Change("+", summary, provisional=state.uncertain)
        if self.state == "unloaded":
            return self._change_to_unloaded(state)
        if self._is_loaded(state):
            return self._change_to_reloaded(state)
        return self._change_to_loaded(state)

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint()  # it follows the packages

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change |= self.state == "built"

    def _build(self, session: Session) -> None:
        if session.look(["dkms", "--version"])["status"] == 127:
            causes = ["no package has brought it, and DKMS is not installed to build it"]
            hint = "the bundled `driver` role mends this, so if you use a copy, copy it again; or boot an older kernel"
            raise HostError(f"kernel {self.kernel} has no {self.name} module", causes, hint)
        # DKMS goes by its own records, and would pass over a module that it installed and someone deleted.
        listed = rf"(?m)^({self.name}[\w-]*)(?:/|, )([\d.]+), {re.escape(self.kernel)}, \S+: installed"
        for name, version in re.findall(listed, session.look(["dkms", "status"])["stdout"]):
            if matches(version, self.version or ""):
                session.change(["dkms", "install", "--force", "-m", name, "-v", version, "-k", self.kernel])
        session.change(["dkms", "autoinstall", "-k", self.kernel])

    def apply(self, session: Session, state: State, change: Change) -> None:
        try:
            if self.state == "built":
                self._build(session)
            else:
                session.change(["modprobe", self.name])
        except CommandFailed as error:
            if self.state == "built":
                message = f"the {self.name} module could not be built for kernel {self.kernel}"
                raise HostError(message, error.problem.causes, "the host was not rebooted; see `dkms status`") from None
            message = f"the {self.name} module did not load at boot, and does not load now"
            raise HostError(message, error.problem.causes, "see `dmesg` on the host") from None
