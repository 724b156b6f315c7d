"""The driver: its branch, its module flavour and where it comes from."""

from dataclasses import dataclass, replace
from functools import partial

from provision.model.errors import InputError
from provision.model.facts import Facts, InstalledDriver
from provision.model.settings import AUTO, UNMANAGED, Settings
from provision.model.stack import Driver
from provision.model.versions import at_least, major, matches, numbers, span
from provision.stack.cards import Card
from provision.stack.own_rows import FILE_NAME
from provision.stack.situation import Conflict, Situation, prefer, problem
from provision.stack.tables import within

FIRST_OPEN, OPEN_BY_DEFAULT, OPEN_ONLY = 515, 560, 615
FABRIC_MANAGER_RENUMBERED = 620  # by one report, its version no longer follows the driver's
WINDOWS = "windows"


def level(version: str) -> str:
    """A bare branch stands for its newest release."""
    return version if "." in version else version + ".999"


@dataclass(frozen=True)
class Option:
    version: str
    modules: str
    source: str
    installed: bool = False

    @property
    def level(self) -> str:
        return level(self.version)

    @property
    def branch(self) -> str:
        return self.version.split(".")[0]


def _suits(card: Card, option: Option) -> bool:
    if option.source == WINDOWS:  # a branch's numbers run on there: R470 ends at 475
        return within(option.branch, card.first_driver, card.last_driver and str(int(card.last_driver) + 5))
    return within(option.branch, card.first_driver, card.last_driver) and _has_flavour(card, option)


def _has_flavour(card: Card, option: Option) -> bool:
    return card.open_modules != ("impossible" if option.modules == "open" else "required")


def _as_option(driver: InstalledDriver) -> Option:
    return Option(driver.version, driver.modules, driver.source, installed=True)


def _is_rejected(facts: Facts) -> bool:
    """Someone may have enrolled a key for DKMS, so a module that is loaded is left."""
    driver = facts.driver
    if driver is None or driver.source not in ("nvidia", "distro") or facts.distribution != "ubuntu":
        return False
    return facts.secure_boot and not driver.signed and not facts.loaded_driver


def _cannot_have_fabric_manager(facts: Facts) -> bool:
    """Ubuntu builds it only for its `-server` drivers."""
    driver = facts.driver
    if driver is None or driver.source != "distro" or driver.server or facts.distribution != "ubuntu":
        return False
    return facts.needs_fabric_manager and not facts.has_fabric_manager


def _why_it_must_be_redone(facts: Facts) -> str | None:
    """Say why the installed packages cannot stay as they are, although their branch can."""
    if facts.driver and facts.driver.mixed:
        return f"its packages are mixed: {facts.driver.mixed}"
    if facts.driver and facts.driver.unfinished:
        return "its installation was interrupted"
    if _cannot_have_fabric_manager(facts):
        return "NVSwitch needs Fabric Manager, which Ubuntu has only for its -server drivers"
    return None


def installed_option(situation: Situation) -> Option | None:
    """The driver that is there, if it is what the inventory asks for and suits the cards."""
    wish, driver = situation.settings.driver, situation.facts.driver
    if driver is None or wish.version == UNMANAGED:
        return _as_option(driver) if driver else None
    if _why_it_must_be_redone(situation.facts) or _is_rejected(situation.facts):
        return None
    if driver.source == "runfile" and wish.replace_runfile:
        return None
    asked = wish.version == AUTO or matches(driver.version, wish.version)
    asked = asked and wish.modules in (AUTO, driver.modules) and wish.source in (AUTO, driver.source)
    suits = situation.facts.driver_works or all(_suits(card, _as_option(driver)) for card in situation.cards)
    return _as_option(driver) if asked and suits else None


def leaving_vgpu_driver(settings: Settings, facts: Facts) -> Settings:
    """A vGPU guest runs only the guest driver that goes with its hypervisor's, which no repository has."""
    wish = settings.driver
    if not facts.vgpu_guest or wish.version == UNMANAGED:
        return settings
    is_met = wish.version == AUTO or matches(facts.loaded_driver or "", wish.version)
    if not is_met or wish.replace_runfile or wish.source != AUTO:
        cause = "it has NVIDIA's vGPU guest driver, and no other driver can run its GPU"
        hint = "set `driver: unmanaged` for this host, and get newer guest drivers from whoever runs its hypervisor"
        raise InputError(problem("this host's driver cannot be replaced", [wish.cite], cause, hint=hint))
    return replace(settings, driver=replace(wish, version=UNMANAGED))


def _offered(situation: Situation, source: str) -> list[str]:
    table = situation.tables.get("ubuntu", "debian" if situation.facts.distribution == "debian" else "releases")
    return sorted({branch for r in table if situation.facts.release in (None, r["release"]) for branch in r[source]})


def _has_suitable(situation: Situation, source: str) -> bool:
    wish = situation.settings.driver
    branches = [b for b in _offered(situation, source) if wish.version == AUTO or matches(wish.version, b)]
    return any(all(within(b, card.first_driver, card.last_driver) for card in situation.cards) for b in branches)


def _source(situation: Situation) -> str:
    wish, facts = situation.settings.driver, situation.facts
    if facts.secure_boot and facts.distribution == "debian":
        hint = "turn Secure Boot off; or install the driver and enrol its key by hand, and set `driver: unmanaged`"
        situation.refuse(
            problem("Secure Boot would reject the driver", [wish.cite], "Debian has no signed one", hint=hint)
        )
    if wish.source == "nvidia" and facts.secure_boot:
        cause = "NVIDIA's packages build an unsigned module, and enrolling a key needs the boot console"
        hint = "`source: distro` has Ubuntu's signed modules; or turn Secure Boot off"
        situation.refuse(problem("Secure Boot would reject the driver", [wish.cite], cause, hint=hint))
    uses_distro = facts.secure_boot or (facts.driver is not None and facts.driver.source == "distro")
    uses_distro = uses_distro or (not _has_suitable(situation, "nvidia") and _has_suitable(situation, "distro"))
    return wish.source if wish.source != AUTO else "distro" if uses_distro else "nvidia"


def _refuse_to_replace(situation: Situation) -> None:
    wish, facts = situation.settings.driver, situation.facts
    if facts.driver and facts.driver.source in ("foreign", *["runfile"] * (not wish.replace_runfile)):
        remove = "set `driver: {replace_runfile: true}`" if facts.driver.source == "runfile" else "remove it first"
        cause = "it did not come from apt, and packages must not be laid over it"
        hint = f"{remove}, or set `driver: unmanaged` and choose versions that it runs"
        raise InputError(problem("the installed driver would have to be replaced", [wish.cite], cause, hint=hint))
    if facts.driver and facts.has_fabric_manager and not facts.needs_fabric_manager:
        message = "the driver cannot be replaced under this host's Fabric Manager"
        hint = "upgrade the two together with apt, or choose versions that the installed driver runs"
        raise InputError(problem(message, [wish.cite], "its version must equal the driver's", hint=hint))
    if wish.version == AUTO and any(card.capability is None for card in situation.cards):
        name = next(card.name for card in situation.cards if card.capability is None)
        hint = f"name the branch that supports it, as in `driver: 620`, or add the card in {FILE_NAME}"
        raise InputError(problem(f"{name} is not in the tables", [wish.cite], hint=hint))


def _branches(situation: Situation, source: str) -> list[str]:
    wish, release = situation.settings.driver, situation.facts.release
    offered = _offered(situation, source)
    origin = "NVIDIA's repository" if source == "nvidia" else f"{situation.facts.distribution.title()}'s archive"
    if wish.version == AUTO:
        if not offered:
            hint = "name a branch with `driver: NNN`, or set `driver: unmanaged`"
            raise InputError(
                problem(
                    f"{situation.facts.distribution.title()} {release} is not in the tables",
                    [wish.cite],
                    hint=hint,
                )
            )
        return offered
    if offered and wish.version.split(".")[0] not in offered:
        message = f"{origin} is not known to have driver {wish.version}" + (f" for Ubuntu {release}" if release else "")
        newest = max(branch for r in situation.tables.get("ubuntu", "releases") for branch in r["nvidia"])
        if not int(newest) < major(wish.version) < 1000:
            situation.refuse(problem(message, [wish.cite], f"it has {', '.join(offered)}"))
        else:
            situation.warnings.append(message)
    return [wish.version]


def _cannot_share(cards: list[Card]) -> bool:
    first = max((int(card.first_driver or 0) for card in cards), default=0)
    clash = {"required", "impossible"} <= {card.open_modules for card in cards}
    return clash or any(int(card.last_driver or first) < first for card in cards)


def _windows_options(situation: Situation) -> list[Option]:
    wish = situation.settings.driver
    versions = [str(number) for number in range(360, 700)] if wish.version == AUTO else [wish.version]
    causes = [
        f"{card} takes branches {card.first_driver or ''} to {card.last_driver or 'the newest'}"
        for card in situation.cards
    ]
    return situation.narrow(
        [Option(version, "", WINDOWS) for version in versions],
        lambda option: all(_suits(card, option) for card in situation.cards),
        partial(problem, "the driver does not suit this host", [wish.cite], *causes),
    )


def _least_for_windows(situation: Situation, cuda_versions: list[str]) -> Driver:
    wish = situation.settings.driver
    native = [situation.driver_floor(c, native=situation.driver_runs(c, native=True)) for c in cuda_versions]
    floor = max([*native, *(card.first_driver or "0" for card in situation.cards)], key=numbers, default="0")
    last = min((card.last_driver for card in situation.cards if card.last_driver), default=None)
    reason = "or later" + f", up to the R{last} branch" * bool(last) + ": the floor for this card and CUDA on Windows"
    if wish.version != AUTO:
        return Driver(wish.version, "", WINDOWS, False, False, "as asked")
    return Driver(floor, "", WINDOWS, False, False, reason)


def new_options(situation: Situation) -> list[Option]:
    """The drivers that could be installed, oldest first."""
    _refuse_to_replace(situation)
    if situation.windows:
        return _windows_options(situation)
    wish, source = situation.settings.driver, _source(situation)
    options = [
        Option(version, modules, source)
        for version in _branches(situation, source)
        for modules in ("proprietary", "open")
    ]

    def conflict(card: Card) -> str:
        needs = {"required": ", with the open modules", "impossible": ", with the proprietary modules"}
        ends = [f"from {card.first_driver}"] * bool(card.first_driver) + [f"up to {card.last_driver}"] * bool(
            card.last_driver
        )
        return f"{card} takes drivers {' '.join(ends)}{needs.get(card.open_modules, '')}"

    offered = span(list(dict.fromkeys(option.version for option in options)))
    exist = [
        o for o in options if (major(o.version) >= FIRST_OPEN if o.modules == "open" else major(o.version) < OPEN_ONLY)
    ]
    if not (options := [option for option in exist if wish.modules in (AUTO, option.modules)]):
        cause = f"open modules start at {FIRST_OPEN}, and proprietary ones end before {OPEN_ONLY}"
        message = f"driver {offered} has no {wish.modules} modules"
        raise Conflict(problem(message, [wish.cite], cause))
    asked = wish.version != AUTO or wish.modules != AUTO
    return situation.narrow(
        options,
        lambda option: all(_suits(card, option) for card in situation.cards),
        partial(
            problem,
            f"driver {wish.version} does not suit this host" if wish.version != AUTO else "no driver suits this host",
            [wish.cite],
            *map(conflict, situation.cards),
            *([] if asked else [f"{situation.facts.system} can install {offered} from `source: {source}`"]),
            hint="one driver serves all cards, so these cannot share a host" * _cannot_share(situation.cards),
        ),
    )


def set_ceiling(situation: Situation, options: list[Option]) -> None:
    newest = options[-1]
    situation.ceiling = newest.level
    limited = [card for card in situation.cards if card.last_driver and at_least(newest.branch, card.last_driver)]
    if newest.installed:
        situation.ceiling_reason = f"the host has driver {newest.version}"
    elif situation.settings.driver.version != AUTO:
        situation.ceiling_reason = f"driver {newest.version} is asked for"
    else:
        branch, subject = (limited[0].last_driver, limited[0]) if limited else (newest.branch, situation.facts.system)
        situation.ceiling_reason = f"{branch} is the last driver for {subject}"


def _packaging(situation: Situation, chosen: Option) -> tuple[bool, bool]:
    """Return whether to take Ubuntu's `-server` packages, and whether to take its signed modules."""
    facts, old = situation.facts, situation.facts.driver
    if chosen.source != "distro" or facts.distribution != "ubuntu":
        return False, False
    release = situation.tables.row("ubuntu", "releases", release=facts.release) or {}
    keeps_server = old is not None and old.server and matches(old.version, chosen.branch)
    server = facts.needs_fabric_manager or keeps_server or chosen.branch in release.get("server_only", ())
    return server, facts.secure_boot or bool(old and old.signed)


def choose(situation: Situation, options: list[Option], cuda_versions: list[str]) -> Driver:
    wish, cards, old = situation.settings.driver, situation.cards, situation.facts.driver
    why_redone = _why_it_must_be_redone(situation.facts)
    if options[0].installed:
        kept = options[0]
        managed = wish.version != UNMANAGED and kept.source in ("nvidia", "distro")
        version = wish.version if wish.version not in (AUTO, UNMANAGED) else kept.branch
        reason = f"{kept.version} is installed" + ("" if managed else ", and left as it is")
        assert old
        return Driver(version, kept.modules, kept.source, managed, True, reason, old.server, old.signed)
    if situation.windows:
        return _least_for_windows(situation, cuda_versions)

    def support(option: Option) -> dict[str, str] | None:
        return situation.tables.row("ubuntu", "long_term", branch=option.branch)

    fitting = prefer(
        options,
        lambda o: all(at_least(o.level, situation.driver_floor(cuda)) for cuda in cuda_versions),
        lambda o: old and why_redone and matches(old.version, o.branch),
        lambda o: not situation.facts.needs_fabric_manager or int(o.branch) < FABRIC_MANAGER_RENUMBERED,
        lambda o: all(o.branch not in card.avoid_branches for card in cards),
        lambda o: all(at_least(o.level, card.known_good_driver or "0") for card in cards),
        lambda o: all(at_least(o.level, situation.driver_floor(cuda, native=True)) for cuda in cuda_versions),
        support,
    )
    # Of the branches still supported, the oldest has had the most fixes; of ended ones, the newest.
    current = [option for option in fitting if "ended" not in (support(option) or ["ended"])]
    branch = current[0].branch if current else fitting[-1].branch
    usual = "open" if int(branch) >= OPEN_BY_DEFAULT else "proprietary"
    usual = old.modules if old and why_redone else usual
    chosen = prefer([option for option in fitting if option.branch == branch], lambda o: o.modules == usual)[0]
    reason = "as asked" if wish.version != AUTO else "the newest branch that fits"
    if wish.version == AUTO and support(chosen):
        reason = "a long-term-support branch that fits"
    if why_redone and old and matches(old.version, branch):
        reason = why_redone
    elif _is_rejected(situation.facts):
        reason = f"Secure Boot rejects the installed module; {reason}"
    if too_new := [cuda for cuda in cuda_versions if old and not at_least(old.version, situation.driver_floor(cuda))]:
        reason = f"CUDA {too_new[0]} needs {major(situation.driver_floor(too_new[0]))} or later; {reason}"
    if forced := [card for card in cards if card.open_modules != "optional"]:
        reason += f"; {forced[0].name} needs the {chosen.modules} modules"
    if chosen.source == "distro" and wish.source == AUTO and not _has_suitable(situation, "nvidia"):
        reason += f"; NVIDIA's repository for {situation.facts.system} has no such branch"
    situation.unverified += [f"{card.architecture} cards" for card in cards if card.unverified]
    release = situation.tables.row("ubuntu", "releases", release=situation.facts.release)
    situation.relies_on(release, f"{situation.facts.system}'s drivers")
    return Driver(chosen.version, chosen.modules, chosen.source, True, False, reason, *_packaging(situation, chosen))
