"""A new kernel, only ever together with the GPU's module; and making room for it."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from provision.artifacts.tools import apt_options
from provision.facts.evidence import BUILD_LOGS, build_error
from provision.facts.parsers import dpkg_packages, kernel_compiler
from provision.model.change import Change, abridged
from provision.model.driver_names import SIGNED_MODULE, kernel_metapackages, kernel_of_image
from provision.model.versions import numbers
from provision.resources.apt_checks import NotAsAsked
from provision.resources.apt_index import Unsolvable
from provision.resources.apt_request import Request, held_among, simulated, solved, with_whole_kernels
from provision.resources.apt_run import ENVIRONMENT, apt_get, run_waiting_for_locks
from provision.resources.apt_transaction import Transaction
from provision.resources.arguments import arg
from provision.resources.base import Footprint
from provision.resources.kernel_companions import has_driver
from provision.resources.state import PACKAGES, LeftAsItWas, State
from provision.resources.updates import Update, as_specs, pending_versions
from provision.transport.agent import Call, call
from provision.transport.session import CommandFailed, Session

_DKMS_SOURCES = call("find", patterns=["/var/lib/dkms/nvidia*/*/source"])
_LOADED = call("find", patterns=["/sys/module/nvidia"])
_READ_KERNEL_CONFIG = """cd "$(mktemp -d)" && trap 'rm -r "$PWD"' EXIT && "$@" >&2 &&
dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards '*/.config' | head -40"""


def _pending_kernel_packages(session: Session, state: State) -> dict[str, str]:
    state.apt.refresh(session, state.files)
    return pending_versions(session, state, kernel_metapackages(state.packages))


def _held_by_others(state: State, held_with_driver: tuple[str, ...]) -> list[str]:
    """A hold that is not the driver's is the administrator's, and stands."""
    held = [name for name in kernel_metapackages(state.packages) if state.packages[name].held]
    return [name for name in held if name not in held_with_driver]


@dataclass(frozen=True, kw_only=True)
class KernelUpdate(Update):
    """Installs the pending kernel if the GPU's module can be had for it. Otherwise it says why not."""

    held_with_driver: tuple[str, ...] = arg("names", "The kernel's packages that are held with a signed driver", ())
    remedy: str = arg("text", "What to advise if the new kernel's signed module needs a newer driver", "update that")

    @property
    def keeps_outgoing(self) -> bool:
        return True

    def reads(self) -> list[Call]:
        return [*super().reads(), _DKMS_SOURCES, _LOADED]

    def _compilers(self, session: Session, state: State, transaction: Transaction) -> list[str]:
        """A new series may be built by a newer gcc, which its modules then need. Only its headers say which."""
        names = []
        for kernel in transaction.new_kernels:
            version = transaction.installs.get(f"linux-headers-{kernel}")
            if version is None or numbers(kernel)[:2] == numbers(state.kernel.running)[:2]:
                continue
            download = ["apt-get", *state.apt.options, *apt_options(session), "-o", "APT::Sandbox::User=root"]
            download += ["download", f"linux-headers-{kernel}={version}"]
            config = session.look(["sh", "-c", _READ_KERNEL_CONFIG, "sh", *download], ENVIRONMENT, 1800)["stdout"]
            if compiler := kernel_compiler(config):
                names.append(f"gcc-{compiler}")
        return [name for name in names if name not in state.packages and name not in transaction.installs]

    def _request(self, session: Session, state: State, versions: dict[str, str]) -> Request:
        request = solved(session, state, Request("install", as_specs(versions), may_release=self.held_with_driver))
        request = with_whole_kernels(session, state, request)
        if compilers := self._compilers(session, state, request.transaction):
            request = simulated(session, state, replace(request, specs=(*request.specs, *compilers)))
        transaction = request.transaction
        other_held_packages = [name for name in held_among(transaction, state) if name not in versions]
        if transaction.removals or transaction.is_disruptive or other_held_packages:
            raise NotAsAsked("it would change the driver")
        return request

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        versions = _pending_kernel_packages(session, state)
        if not versions:
            return None
        stays = f"kernel {state.kernel.next} stays"
        if held := _held_by_others(state, self.held_with_driver):
            remedy = f"to get the new one, run `sudo apt-mark unhold {' '.join(held)}`"
            state.left_undone.append(f"{stays}, since it is held; {remedy}")
            return None
        if state.matches(_LOADED) and not has_driver(state.packages) and not state.matches(_DKMS_SOURCES):
            remedy = "install the driver with DKMS or from packages, then update again"
            state.left_undone.append(f"{stays}, since nothing would build the nvidia module for a new one; {remedy}")
            return None
        try:
            request = self._request(session, state, versions)
        except (Unsolvable, NotAsAsked):
            if not any(map(SIGNED_MODULE.fullmatch, state.packages)):
                raise
            state.left_undone.append(f"{stays}, since the new one's signed module needs a newer driver; {self.remedy}")
            return None
        kernels = request.transaction.new_kernels
        if kernels and not state.kernel.follows_newest:
            remedy = "to boot it, set GRUB_DEFAULT=0 and run `sudo update-grub`"
            state.left_undone.append(f"kernel {kernels[0]} will not boot, since GRUB is set to another; {remedy}")
        summary = f"install kernel {', '.join(kernels)}" if kernels else f"update {abridged(sorted(versions))}"
        return self.described(session, state, replace(change, summary=summary), request)

    def _has_built(self, session: Session, kernel: str) -> bool:
        with suppress(CommandFailed):
            session.change(["dkms", "autoinstall", "-k", kernel])
            return bool(session.do("find", patterns=[f"/lib/modules/{kernel}/updates/dkms/nvidia*"]))
        return False

    def _build_first(self, session: Session, state: State, request: Request, kernel: str) -> None:
        """DKMS needs only the headers. If the build fails they go again, before there is a kernel to boot."""
        installs = request.transaction.installs
        headers = f"linux-headers-{kernel}"
        wanted = {name: version for name, version in installs.items() if name == headers or name.startswith("gcc-")}
        try:
            apt_get(session, [*state.apt.options, "--no-remove", "install", *as_specs(wanted)])
            if headers in wanted:
                run_waiting_for_locks(session, ["apt-mark", "auto", headers])
            if self._has_built(session, kernel):
                return
            failure = ""
        except CommandFailed as error:
            if not re.search(r"(?i)dkms|module build", "\n".join(error.lines)):
                raise
            failure = error.lines[-1]
        failure = build_error(session.agent.ask(BUILD_LOGS)) or failure
        brought = dpkg_packages(session.agent.ask(PACKAGES)["stdout"]).keys() - state.packages.keys()
        if brought:
            run_waiting_for_locks(session, ["dpkg", "--purge", *sorted(brought)])
        raise LeftAsItWas(
            f"kernel {state.kernel.next} stays, since the installed driver does not build for {kernel} ({failure});"
            " name a newer branch in `driver`, and update again"
        )

    def apply(self, session: Session, state: State, change: Change) -> None:
        if state.matches(_DKMS_SOURCES):
            for kernel in change.work.transaction.new_kernels:
                self._build_first(session, state, change.work, kernel)
        super().apply(session, state, change)


@dataclass(frozen=True, kw_only=True)
class NoOldKernels(Update):
    """Makes room for a pending kernel: removes the kernels that `apt autoremove` would, and nothing else."""

    held_with_driver: tuple[str, ...] = arg("names", "The kernel's packages that are held with a signed driver", ())

    def change(self, state: State) -> Change | None:
        return Change("-", "") if state.kernel.old else None

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        kernel = state.kernel
        has_run_out_of_room = "initramfs" in kernel.lacks.get(kernel.newest, ())
        is_one_coming = _pending_kernel_packages(session, state) and not _held_by_others(state, self.held_with_driver)
        if not is_one_coming and not has_run_out_of_room:
            return None
        unneeded = simulated(session, state, Request("autoremove")).transaction.removals
        going = [release for release in kernel.old if release in map(kernel_of_image, unneeded)]
        endings = [f"-{release}" for release in going]
        # The headers that all flavours share are named without the flavour.
        endings += [re.sub(r"-[a-z].*", "", ending) for ending in endings]
        names = [name for name in unneeded if name.startswith("linux-") and name.endswith(tuple(endings))]
        if not names:
            return None
        request = simulated(session, state, Request("remove", tuple(names), options=("--purge",)))
        if request.transaction.removals.keys() != set(names):
            return None
        return self.described(session, state, replace(change, summary=f"old kernel {', '.join(going)}"), request)

    def apply(self, session: Session, state: State, change: Change) -> None:
        try:
            super().apply(session, state, change)
        except CommandFailed:
            # apt also tries to finish a kernel whose module did not build, which is for the later steps to mend.
            if dpkg_packages(session.agent.ask(PACKAGES)["stdout"]).keys() & set(change.removals):
                raise

    def footprint(self, change: Change) -> Footprint | None:
        return None  # archives drop old kernels, and a rollback must not depend on them
