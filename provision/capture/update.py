"""`capture --update`: adds to an inventory and its lock what people have done on its hosts. It only reads the hosts."""

import copy
from dataclasses import dataclass, replace

from provision.capture.additions import additions_for
from provision.capture.host import Description, describe
from provision.capture.losses import in_order
from provision.capture.unrecorded import added_by_hand
from provision.engine.fleet import Fleet
from provision.engine.host import Host
from provision.engine.prepare import Request, prepare
from provision.inventory.additions import Addition, with_addition
from provision.inventory.ansible.tree import Inventory
from provision.inventory.yaml_file import parse_yaml
from provision.inventory.yaml_text import inline
from provision.lockfile.file import LockFile
from provision.lockfile.locker import moves_between, record_as_found
from provision.lockfile.resolution import unmet_in
from provision.model.change import abridged
from provision.model.errors import HostError, InputError, Place
from provision.model.lock import HostLock
from provision.model.summary import Loss, Losses
from provision.stack.envs.conda_homes import copies_of


@dataclass(frozen=True)
class Update:
    additions: list[Addition]
    lock: HostLock
    losses: Losses


def _inventory_with(inventory: Inventory, name: str, additions: list[Addition]) -> Inventory:
    """Return the inventory as it will read once the additions have been written."""
    written = inventory.variables(name)
    variables = dict(written)
    for addition in additions:
        as_read = parse_yaml(inline(addition.value), "", is_file=False)
        variables = with_addition(variables, replace(addition, value=as_read))
    own = inventory.hosts[name].vars.with_values(inventory.hosts[name].vars)
    for variable in {addition.path[0] for addition in additions}:
        own.put(variable, variables[variable], written.places.get(variable, Place(name)))

    changed = copy.copy(inventory)
    changed.hosts = inventory.hosts | {name: replace(inventory.hosts[name], vars=own)}
    return changed


def _drifted_envs(host: Host, previous: HostLock | None, found: Description) -> set[str]:
    """Return the envs that lack something which the inventory asks for. A lock of one could not be applied."""
    settings = host.target.settings
    drifted = set()
    for spec in settings.present_envs:
        copies = [one for one in copies_of(settings, host.facts, spec) if one.installed]
        for one in copies:
            assert one.installed
            unmet_conda, unmet_pip = unmet_in(spec, one.installed)
            if lacking := sorted(unmet_conda | unmet_pip):
                drifted.add(spec.name)
                found.notes.append(
                    f"{one.owner}'s env {spec.name} does not have {abridged(lacking)} as the inventory asks, so "
                    "nothing new is recorded of that env; apply or edit the inventory, then run this again"
                )
        for one in copies if spec.name in drifted else ():
            if added := added_by_hand(host, one, previous):
                found.losses.found.append(Loss("package", one.prefix, one.owner, None, "added by hand", tuple(added)))
    found.losses.found[:] = in_order(found.losses.found)
    return drifted


def _update(host: Host, previous: HostLock | None, search_seconds: float) -> Update:
    found = describe(host, search_seconds)
    drifted = _drifted_envs(host, previous, found)
    additions = additions_for(host, found.variables, previous, found.notes)
    additions = [one for one in additions if not (one.path[0] == "envs" and one.path[1] in drifted)]
    host.report.warnings += found.notes
    host.report.losses = found.losses

    try:
        [target] = prepare(_inventory_with(host.target.inventory, host.name, additions), [host.name], Request())
        recorded = record_as_found(replace(host, target=replace(target, login=host.target.login)), previous, drifted)
    except InputError as error:
        problem = error.problems[0]
        causes = [problem.message, *problem.causes]
        raise HostError("what is on the host does not fit the inventory", causes, problem.hint) from None
    host.report.warnings += recorded.left_out
    host.report.locked = moves_between(previous, recorded.lock)
    return Update(additions, recorded.lock, found.losses)


def updates_of_all(fleet: Fleet, lock: LockFile, search_seconds: float) -> dict[str, Update]:
    """Return the update of each host that could be read, in the inventory's order."""
    updates: dict[str, Update] = {}

    def update_one(name: str) -> None:
        updates[name] = _update(fleet.open(name, wants_root=True), lock.hosts.get(name), search_seconds)

    fleet.each(fleet.targets, update_one)
    return {name: updates[name] for name in fleet.targets if name in updates}
