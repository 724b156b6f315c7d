"""The `package_updates` task: installs the pending updates that have nothing to do with the GPU or the kernel."""

from dataclasses import dataclass, replace

from provision.downloads.session import Session
from provision.facts.docker import RESTARTING_PACKAGES, RUNNING_CONTAINERS
from provision.model.change import Change, abridged
from provision.model.driver_names import belongs_to_driver, kernel_metapackages, matches_any
from provision.model.errors import HostError
from provision.resources.apt.request import Request, simulate_request, solve
from provision.resources.apt.specs import as_specs
from provision.resources.apt.updates import Update
from provision.resources.state import State

# NVIDIA's repository has these too, and they are part of neither CUDA nor cuDNN.
_NOT_CUDA = ["*container*", "cuda-keyring"]


def _ordinary_updates(session: Session, state: State) -> dict[str, str]:
    """Return the new version of each package that `apt upgrade` would move, and that is this task's to move."""
    upgrade = simulate_request(session, state, Request("upgrade", options=("--with-new-pkgs",))).transaction
    kernel_packages = kernel_metapackages(state.packages)
    versions = {}
    for name in upgrade.replaced:
        # The inventory and the lock decide the versions of CUDA and cuDNN.
        is_cuda = name in upgrade.from_nvidia and not matches_any(name, _NOT_CUDA)
        has_its_own_task = belongs_to_driver(name) or name in kernel_packages
        if is_cuda or has_its_own_task or state.packages[name].held:
            continue
        versions[name] = upgrade.installs[name]
    return versions


def _without_running_docker(session: Session, state: State, versions: dict[str, str]) -> dict[str, str]:
    """Leave out the updates that would restart Docker, if containers are running."""
    restarting = sorted(name for name in versions if matches_any(name, RESTARTING_PACKAGES))
    containers = session.run_readonly(RUNNING_CONTAINERS)["stdout"].split() if restarting else []
    if not containers:
        return versions
    reason = f"{', '.join(restarting)} must wait, since the update would stop {abridged(containers, 3)} in Docker"
    if reason not in state.left_undone:
        state.left_undone.append(reason)
    return {name: version for name, version in versions.items() if name not in restarting}


@dataclass(frozen=True, kw_only=True)
class PackageUpdates(Update):
    """Installs what `apt upgrade` would, except for the kernel, the driver, CUDA and cuDNN. It removes nothing."""

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        state.apt.refresh(session, state.files)
        if state.apt.refresh_errors:
            error = state.apt.refresh_errors[0]
            state.left_undone.append(f"some updates may be missing, since apt could not read a repository: {error}")
        versions = _without_running_docker(session, state, _ordinary_updates(session, state))
        if not versions:
            return None

        request = solve(session, state, Request("install", as_specs(versions)))
        transaction = request.transaction
        if transaction.removals or transaction.replaces_driver:
            side_effects = [str(move) for move in transaction.moves() if move.name not in versions]
            hint = "install these updates with apt by hand, or hold the package that needs this"
            raise HostError("the pending updates would remove packages or change the driver", side_effects[:8], hint)

        names = sorted(versions)
        change = replace(change, summary=f"update {abridged(names)}", actions=("update", *names))
        return self.describe_request(session, state, change, request)


TASK = PackageUpdates
