"""The driver: its branch, its module flavour and where it comes from."""

from dataclasses import dataclass
from functools import partial

from provision.model.errors import InputError
from provision.model.facts import InstalledDriver
from provision.model.settings import AUTO, UNMANAGED
from provision.model.stack import Driver
from provision.model.versions import at_least, major, matches
from provision.stack.cards import Card
from provision.stack.situation import Situation, prefer, problem, span
from provision.stack.tables import driver_floor, row, table, within

FIRST_OPEN, OPEN_BY_DEFAULT, OPEN_ONLY = 515, 560, 615


@dataclass(frozen=True)
class Option:
    version: str
    modules: str
    source: str
    installed: bool = False

    @property
    def level(self) -> str:
        """A bare branch stands for its newest release."""
        return self.version if "." in self.version else self.version + ".999"

    @property
    def branch(self) -> str:
        return self.version.split(".")[0]


def _suits(card: Card, option: Option) -> bool:
    return within(option.branch, card.first_driver, card.last_driver) and _has_flavour(card, option)


def _has_flavour(card: Card, option: Option) -> bool:
    return card.open_modules != ("impossible" if option.modules == "open" else "required")


def _as_option(driver: InstalledDriver) -> Option:
    return Option(driver.version, driver.modules, driver.source, installed=True)


def installed_option(situation: Situation) -> Option | None:
    """The driver that is there, if it is what the inventory asks for and suits the cards."""
    wish, driver = situation.settings.driver, situation.facts.driver
    if driver is None or wish.version == UNMANAGED:
        return _as_option(driver) if driver else None
    asked = wish.version == AUTO or matches(driver.version, wish.version)
    asked = asked and wish.modules in (AUTO, driver.modules) and wish.source in (AUTO, driver.source)
    suits = situation.facts.driver_works or all(_suits(card, _as_option(driver)) for card in situation.cards)
    return _as_option(driver) if asked and suits else None


def _source(situation: Situation) -> str:
    wish, facts = situation.settings.driver, situation.facts
    if wish.source == "nvidia" and facts.secure_boot:
        cause = "NVIDIA's packages build an unsigned module, and enrolling a key needs the boot console"
        hint = "set `driver: {source: distro}` for Ubuntu's signed modules, or turn Secure Boot off"
        situation.refuse(problem("Secure Boot would reject the driver", [wish.cite], cause, hint=hint))
    uses_distro = facts.secure_boot or (facts.driver is not None and facts.driver.source == "distro")
    return wish.source if wish.source != AUTO else "distro" if uses_distro else "nvidia"


def _refuse_to_replace(situation: Situation) -> None:
    wish, facts = situation.settings.driver, situation.facts
    if facts.driver and facts.driver.source in ("runfile", "foreign"):
        remove = "run `nvidia-uninstall` on the host" if facts.driver.source == "runfile" else "remove it"
        cause = "it did not come from apt, and packages must not be laid over it"
        hint = f"{remove} first, or set `driver: unmanaged` and choose versions that it runs"
        raise InputError(problem("the installed driver would have to be replaced", [wish.cite], cause, hint=hint))
    if facts.driver and any(name.startswith("nvidia-fabricmanager") for name in facts.packages):
        message = "replacing the driver is not supported yet on a host with Fabric Manager"
        hint = "upgrade the two together with apt, or choose versions that the installed driver runs"
        raise InputError(problem(message, [wish.cite], "its version must equal the driver's", hint=hint))
    if wish.version == AUTO and any(card.capability is None for card in situation.cards):
        name = next(card.name for card in situation.cards if card.capability is None)
        hint = "name the branch that supports it, as in `driver: {version: 620, modules: open}`"
        raise InputError(problem(f"{name} is not in the tables", [wish.cite], hint=hint))


def _branches(situation: Situation, source: str) -> list[str]:
    wish, release = situation.settings.driver, situation.facts.release
    rows = [r for r in table("ubuntu", "releases") if release in (None, r["release"])]
    offered = sorted({branch for r in rows for branch in r[source]})
    origin = "NVIDIA's repository" if source == "nvidia" else "Ubuntu's archive"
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
        if not within(wish.version, offered[-1], None) or major(wish.version) > 999:
            situation.refuse(problem(message, [wish.cite], f"it has {', '.join(offered)}", hint="set `driver: auto`"))
        else:
            situation.warnings.append(message)
    return [wish.version]


def new_options(situation: Situation) -> list[Option]:
    """The drivers that could be installed, oldest first."""
    _refuse_to_replace(situation)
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
        raise InputError(problem(message, [wish.cite], cause, hint="set `modules: auto`"))
    asked = wish.version != AUTO or wish.modules != AUTO
    return situation.narrow(
        options,
        lambda option: all(_suits(card, option) for card in situation.cards),
        partial(
            problem,
            f"driver {wish.version} does not suit this host" if wish.version != AUTO else "no driver suits this host",
            [wish.cite],
            *map(conflict, situation.cards),
            *([] if asked else [f"Ubuntu {situation.facts.release} can install {offered} from `source: {source}`"]),
            hint="set `driver: auto`"
            if asked
            else "try the other `source` or Ubuntu release; one driver serves all cards",
        ),
    )


def set_ceiling(situation: Situation, options: list[Option]) -> None:
    newest = options[-1]
    situation.ceiling = newest.level
    limited = [card for card in situation.cards if card.last_driver == newest.branch]
    if newest.installed:
        situation.ceiling_reason = f"the host has driver {newest.version}"
    elif situation.settings.driver.version != AUTO:
        situation.ceiling_reason = f"the inventory asks for driver {newest.version}"
    else:
        subject = limited[0] if limited else f"Ubuntu {situation.facts.release}"
        situation.ceiling_reason = f"{newest.branch} is the last driver for {subject}"


def choose(situation: Situation, options: list[Option], cuda_versions: list[str]) -> Driver:
    wish, cards = situation.settings.driver, situation.cards
    if options[0].installed:
        kept = options[0]
        managed = wish.version != UNMANAGED and kept.source in ("nvidia", "distro")
        version = wish.version if wish.version not in (AUTO, UNMANAGED) else kept.branch
        reason = f"{kept.version} is installed" + ("" if managed else ", and left as it is")
        return Driver(version, kept.modules, kept.source, managed, True, reason)

    def support(option: Option) -> dict[str, str] | None:
        return row("ubuntu", "long_term", branch=option.branch)

    fitting = prefer(
        options,
        lambda o: all(at_least(o.level, driver_floor(cuda)) for cuda in cuda_versions),
        lambda o: all(o.branch not in card.avoid_branches for card in cards),
        lambda o: all(at_least(o.level, card.known_good_driver or "0") for card in cards),
        lambda o: all(at_least(o.level, driver_floor(cuda, native=True)) for cuda in cuda_versions),
        support,
    )
    # Of the branches still supported, the oldest has had the most fixes; of ended ones, the newest.
    current = [option for option in fitting if "ended" not in (support(option) or ["ended"])]
    branch = current[0].branch if current else fitting[-1].branch
    usual = "open" if int(branch) >= OPEN_BY_DEFAULT else "proprietary"
    chosen = prefer([option for option in fitting if option.branch == branch], lambda o: o.modules == usual)[0]
    reason = "as the inventory asks" if wish.version != AUTO else "the newest branch that fits"
    if wish.version == AUTO and support(chosen):
        reason = "a long-term-support branch that fits"
    if forced := [card for card in cards if card.open_modules != "optional"]:
        reason += f"; {forced[0].name} needs the {chosen.modules} modules"
    return Driver(chosen.version, chosen.modules, chosen.source, True, False, reason)
