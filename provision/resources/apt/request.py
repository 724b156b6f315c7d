"""One run of apt: completing what is asked, simulating it, and carrying it out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from provision.downloads.session import Session
from provision.facts.parsers import dpkg_packages
from provision.model.driver_names import SIGNED_MODULE, belongs_to_driver, kernel_metapackages, matches_any
from provision.model.facts import Package
from provision.resources.apt import kernel_companions
from provision.resources.apt.checks import check_against_request, options_for_shared_files
from provision.resources.apt.index import Unsolvable
from provision.resources.apt.run import LOCK_TIMEOUT_SECONDS, apt_get, run_waiting_for_locks
from provision.resources.apt.service_policy import service_policy
from provision.resources.apt.specs import is_removal, package_in, without_removals
from provision.resources.apt.transaction import Transaction
from provision.resources.state import PACKAGES, State


@dataclass(frozen=True)
class Request:
    """An apt-get command, and what is to become of apt's marks on the packages that it touches."""

    verb: str
    specs: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    may_release: tuple[str, ...] = ()  # patterns for the held packages that may change
    automatic: tuple[str, ...] = ()  # named only because apt would not bring them, so autoremove may take them later
    manual: tuple[str, ...] = ()  # wanted for their own sake; all others keep the mark that they have
    lock_timeout: int = LOCK_TIMEOUT_SECONDS
    policy_rc_d: int | None = None
    transaction: Transaction = field(default_factory=Transaction)  # empty until it has been simulated
    unavailable: frozenset[str] = frozenset()  # outgoing packages that no repository has any more

    def with_specs(self, specs: Sequence[str]) -> "Request":
        """Return this request with more specs. It has to be simulated again."""
        return replace(self, specs=(*self.specs, *specs))

    def with_automatic(self, specs: Sequence[str]) -> "Request":
        """Return this request with more specs, whose packages will be marked as automatically installed."""
        names = [package_in(spec) for spec in specs]
        return replace(self.with_specs(specs), automatic=(*self.automatic, *names))


def held_among(names: Iterable[str], state: State) -> list[str]:
    """Return those of these packages that are installed and held."""
    return [name for name in names if name in state.packages and state.packages[name].held]


def read_packages(session: Session) -> dict[str, Package]:
    """Ask dpkg what is installed now. This leaves the state as it was read before the change."""
    return dpkg_packages(session.agent.ask(PACKAGES)["stdout"])


def simulate_request(session: Session, state: State, request: Request) -> Request:
    """Return the request with the transaction that apt would make of it."""
    released = [name for name in held_among(state.packages, state) if matches_any(name, request.may_release)]
    transaction = state.apt.simulate(session, request.options, request.verb, request.specs, released)
    return replace(request, transaction=transaction.beyond(state.packages))


def with_whole_driver(session: Session, state: State, request: Request) -> Request:
    """Name each missing package of the driver that the request would bring on a bare system, recommended ones too."""
    needed = state.apt.on_a_bare_system(session, request.options, without_removals(request.specs))
    named = {package_in(spec) for spec in request.specs}
    missing = []
    for name, version in needed.items():
        if belongs_to_driver(name) and name not in named and name not in state.packages:
            missing.append(f"{name}={version}")
    return request.with_automatic(missing)


def _simulated_with_removals(session: Session, state: State, request: Request) -> Request:
    """Simulate an install that also removes packages.

    One that the new packages need is not removed after all. It moves to the version that they would bring.
    """
    needed = state.apt.on_a_bare_system(session, request.options, without_removals(request.specs))
    specs = []
    for spec in request.specs:
        name = package_in(spec)
        if not is_removal(spec) or name not in needed:
            specs.append(spec)
        elif needed[name] != state.packages[name].version:
            specs.append(f"{name}={needed[name]}")
    request = replace(request, specs=tuple(specs))
    try:
        return simulate_request(session, state, request)
    except Unsolvable:
        # While any package is broken, as in a mixed driver, apt adds no dependencies by itself.
        return simulate_request(session, state, with_whole_driver(session, state, request))


def _with_kernel_metapackages(session: Session, state: State, request: Request) -> Request:
    """Add the upgrades of the kernel's metapackages to a simulated request that installs signed modules.

    Signed modules exist only for a flavour's newest kernel, so the flavour as a whole moves to that.
    """
    transaction = request.transaction
    metapackages = kernel_metapackages([*state.packages, *transaction.installs])
    if not any(SIGNED_MODULE.fullmatch(name) and name in transaction.installs for name in metapackages):
        return request

    untouched = [name for name in metapackages if name not in transaction.touched]
    upgrades = []
    for name, offers in state.apt.offers(session, untouched).items():
        if any(offer.is_candidate and offer.version != state.packages[name].version for offer in offers):
            upgrades.append(name)
    if not upgrades:
        return request
    return simulate_request(session, state, request.with_specs(upgrades))


def with_whole_kernels(session: Session, state: State, request: Request) -> Request:
    """Add to a simulated request the packages that each of its new kernels needs on this host."""
    after = request.transaction.applied_to(state.packages)
    companions = []
    for kernel in request.transaction.new_kernels:
        # Newer series have no `-extra` package, so those that the archive lacks are passed over.
        optional = [*kernel_companions.extra_modules(kernel, after), *kernel_companions.headers(kernel, after)]
        companions += state.apt.available(session, optional)
        companions += kernel_companions.signed_module(kernel, after)
    missing = [name for name in companions if name not in after]
    if not missing:
        return request
    return simulate_request(session, state, request.with_automatic(missing))


def solve(session: Session, state: State, request: Request) -> Request:
    """Complete a request and simulate it. Raise Unsolvable or NotAsAsked unless the result is what was asked for."""
    if request.verb == "install" and any(is_removal(spec) for spec in request.specs):
        request = _simulated_with_removals(session, state, request)
    else:
        request = simulate_request(session, state, request)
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
    if not names:
        yield
        return
    run_waiting_for_locks(session, ["apt-mark", "unhold", *names])
    try:
        yield
    finally:
        installed = read_packages(session)
        still_installed = [name for name in names if name in installed]
        if still_installed:
            run_waiting_for_locks(session, ["apt-mark", "hold", *still_installed])


def _automatic_marks_at_risk(session: Session, request: Request) -> list[str]:
    """Return the packages that are marked as automatically installed, and whose mark apt will drop."""
    # apt marks a package that is named as manually installed, after which autoremove would never take it.
    at_risk = []
    for spec in request.specs:
        name = package_in(spec)
        if name in request.transaction.replaced and name not in request.manual:
            at_risk.append(name)
    # apt drops the marks of the packages that it will remove before dpkg starts.
    # If the run is then cut off, those that are still there would count as manually installed.
    at_risk += request.transaction.removals
    if not at_risk:  # apt-mark would list every package
        return []
    return session.output(["apt-mark", "showauto", *at_risk]).split()


def carry_out(session: Session, state: State, request: Request) -> list[str]:
    """Run a simulated request and return apt's last lines. Held packages stay held, and automatic ones automatic."""
    transaction = request.transaction
    options = [*state.apt.options, *request.options]
    if transaction.removals or transaction.replaces_driver:
        options += options_for_shared_files(session, transaction, state.apt.options)
    if not transaction.removals and request.verb != "update":
        # apt refuses --auto-remove beside --no-remove, even when there is nothing to remove.
        options = [option for option in options if option != "--auto-remove"]
        options.append("--no-remove")

    held = held_among(transaction.touched, state)
    automatic = [*request.automatic, *_automatic_marks_at_risk(session, request)]
    state.owe_marks(held, automatic)
    with holds_released(session, held), service_policy(session, request.policy_rc_d) as with_policy:
        lines = apt_get(with_policy, [*options, request.verb, *request.specs], request.lock_timeout)
    still_installed = [name for name in automatic if name not in transaction.removals]
    if still_installed:
        run_waiting_for_locks(session, ["apt-mark", "auto", *still_installed])
    state.owe_marks([], [])
    return lines
