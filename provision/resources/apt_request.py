"""One run of apt: completing what is asked, simulating it, and carrying it out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from provision.facts.parsers import dpkg_packages
from provision.model.driver_names import SIGNED_MODULE, belongs_to_driver, kernel_metapackages, matches_any
from provision.resources import kernel_companions
from provision.resources.apt_checks import check_against_request, options_for_shared_files
from provision.resources.apt_index import Unsolvable, package_in
from provision.resources.apt_run import apt_get, run_waiting_for_locks
from provision.resources.apt_transaction import Transaction
from provision.resources.state import PACKAGES, State
from provision.transport.session import Session


@dataclass(frozen=True)
class Request:
    verb: str
    specs: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    may_release: tuple[str, ...] = ()  # patterns for the held packages that may change
    automatic: tuple[str, ...] = ()  # named only because apt would not bring them, so autoremove may take them later
    manual: tuple[str, ...] = ()  # wanted for their own sake; all others keep the mark that they have
    lock_timeout: int = 600
    transaction: Transaction = field(default_factory=Transaction)  # once it has been simulated
    gone: frozenset[str] = frozenset()  # outgoing packages that no repository has any more

    def with_automatic(self, specs: Sequence[str]) -> "Request":
        return replace(self, specs=(*self.specs, *specs), automatic=(*self.automatic, *map(package_in, specs)))


def held_among(transaction: Transaction, state: State) -> list[str]:
    touched = [*transaction.installs, *transaction.removals]
    return [name for name in touched if name in state.packages and state.packages[name].held]


def simulated(session: Session, state: State, request: Request) -> Request:
    released = [name for name, package in state.packages.items() if package.held]
    released = [name for name in released if matches_any(name, request.may_release)]
    whole = state.apt.simulate(session, request.options, request.verb, request.specs, released)
    return replace(request, transaction=whole.beyond(state.packages))


def with_whole_driver(session: Session, state: State, request: Request) -> Request:
    """Name each missing package of the driver that the request would bring on a bare system, recommended ones too."""
    incoming = [spec for spec in request.specs if not spec.endswith("-")]
    needed = state.apt.on_a_bare_system(session, request.options, incoming)
    known = {*map(package_in, request.specs), *state.packages}
    missing = [name for name in needed if belongs_to_driver(name) and name not in known]
    return request.with_automatic([f"{name}={needed[name]}" for name in missing])


def _with_replacements(session: Session, state: State, request: Request) -> Request:
    """Simulate a request that also removes packages. One that the new packages need comes again instead."""
    incoming = [spec for spec in request.specs if not spec.endswith("-")]
    needed = state.apt.on_a_bare_system(session, request.options, incoming)
    specs = []
    for spec in request.specs:
        name = package_in(spec)
        if not spec.endswith("-") or name not in needed:
            specs.append(spec)
        elif needed[name] != state.packages[name].version:
            specs.append(f"{name}={needed[name]}")
    request = replace(request, specs=tuple(specs))
    try:
        return simulated(session, state, request)
    except Unsolvable:
        # While any package is broken, as in a mixed driver, apt adds no dependencies by itself.
        return simulated(session, state, with_whole_driver(session, state, request))


def _with_kernel_metapackages(session: Session, state: State, request: Request) -> Request:
    """Signed modules exist only for a flavour's newest kernel, so the flavour as a whole moves to that."""
    incoming = kernel_metapackages([*state.packages, *request.transaction.installs])
    if not any(SIGNED_MODULE.fullmatch(name) and name in request.transaction.installs for name in incoming):
        return request
    behind = [name for name in incoming if name not in request.transaction.installs]
    behind = [name for name in behind if name not in request.transaction.removals]
    upgrades = []
    for name, offers in state.apt.offers(session, behind).items():
        if any(offer.is_candidate and offer.version != state.packages[name].version for offer in offers):
            upgrades.append(name)
    return simulated(session, state, replace(request, specs=(*request.specs, *upgrades))) if upgrades else request


def offered(session: Session, state: State, names: Sequence[str]) -> list[str]:
    offers = state.apt.offers(session, names)
    return [name for name in names if any(offer.origins for offer in offers.get(name, ()))]


def with_whole_kernels(session: Session, state: State, request: Request) -> Request:
    """Add to a simulated request what each kernel that it brings needs here."""
    after = request.transaction.applied_to(state.packages)
    companions = []
    for kernel in request.transaction.new_kernels:
        # Newer series have no `-extra` package, so those that the archive lacks are passed over.
        optional = [*kernel_companions.more_modules(kernel, after), *kernel_companions.headers(kernel, after)]
        companions += offered(session, state, optional) + kernel_companions.signed_module(kernel, after)
    missing = [name for name in companions if name not in after]
    return simulated(session, state, request.with_automatic(missing)) if missing else request


def solved(session: Session, state: State, request: Request) -> Request:
    """Complete a request and simulate it. Fails unless the result is what was asked for."""
    if request.verb == "install" and any(spec.endswith("-") for spec in request.specs):
        request = _with_replacements(session, state, request)
    else:
        request = simulated(session, state, request)
    if request.verb in ("remove", "autoremove"):
        return request
    if kernel_companions.has_driver(request.transaction.applied_to(state.packages)):
        request = _with_kernel_metapackages(session, state, request)
        request = with_whole_kernels(session, state, request)
    check_against_request(request.specs, request.transaction, request.transaction.applied_to(state.packages))
    return request


@contextmanager
def holds_released(session: Session, names: Sequence[str]) -> Iterator[None]:
    """Release these holds for one transaction. apt's solver 3.0 takes no notice of `--ignore-hold`."""
    if names:
        run_waiting_for_locks(session, ["apt-mark", "unhold", *names])
    try:
        yield
    finally:
        installed = dpkg_packages(session.agent.ask(PACKAGES)["stdout"]) if names else {}
        if staying := [name for name in names if name in installed]:
            run_waiting_for_locks(session, ["apt-mark", "hold", *staying])


def _marked_automatic(session: Session, names: Sequence[str]) -> list[str]:
    if not names:  # apt-mark would list every package
        return []
    return session.output(["apt-mark", "showauto", *names]).split()


def carry_out(session: Session, state: State, request: Request) -> None:
    transaction = request.transaction
    options = [*state.apt.options, *request.options]
    if transaction.removals or transaction.replaces_driver:
        options += options_for_shared_files(session, transaction, state.apt.options)
    if not transaction.removals and request.verb != "update":
        options.append("--no-remove")
    # apt marks a package that is named as manually installed, after which autoremove would never take it.
    named = [name for name in map(package_in, request.specs) if name in transaction.replaced]
    named = [name for name in named if name not in request.manual]
    automatic = [*request.automatic, *_marked_automatic(session, named)]
    # apt drops the marks of the packages that it will remove before dpkg starts.
    # If the run is then cut off, those that are still there would count as manually installed.
    outgoing_automatic = _marked_automatic(session, list(transaction.removals))
    held = held_among(transaction, state)
    state.owe_marks(held, [*automatic, *outgoing_automatic])
    with holds_released(session, held):
        apt_get(session, [*options, request.verb, *request.specs], request.lock_timeout)
    if automatic:
        run_waiting_for_locks(session, ["apt-mark", "auto", *automatic])
    state.owe_marks([], [])
