"""The smallest changes to the settings that end a conflict. Each is tried before it is offered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from provision.model.errors import Edit
from provision.model.facts import Facts
from provision.model.frameworks import usual_source
from provision.model.settings import (
    AUTO,
    LATEST,
    UNMANAGED,
    WHEEL,
    CudnnWish,
    DriverWish,
    EnvWish,
    FrameworkWish,
    Settings,
    ToolkitWish,
)
from provision.model.versions import cut, numbers
from provision.model.wheels import PYTHONS
from provision.stack.cards import Card, identify
from provision.stack.catalogue import builds_of, is_catalogued
from provision.stack.cudnn_limits import range_limit
from provision.stack.tables import Tables

MOST_FIXES = 4


@dataclass(frozen=True)
class Move:
    edit: Edit
    apply: Callable[[Settings], Settings]


# The moves for one setting, nearest first. The last leaves the choice to the resolver.
Dimension = list[Move]


def _by_distance(versions: Sequence[str], wanted: str) -> list[str]:
    """Outwards from `wanted`, its own series first, and the lower of two that are as near."""
    ordered = sorted(set(versions), key=numbers, reverse=True)
    series = sorted({cut(version, 2) for version in (*ordered, wanted)}, key=numbers)
    at = series.index(cut(wanted, 2))
    return sorted(ordered, key=lambda v: (abs(series.index(cut(v, 2)) - at), numbers(v) > numbers(wanted)))


def _setting(key: str, text: str, note: str = "", **fields: object) -> Move:
    return Move(Edit(key, text, note=note), partial(replace, **fields))


def _in_env(env: EnvWish, key: str, text: str, change: Callable[[EnvWish], EnvWish]) -> Move:
    def apply(settings: Settings) -> Settings:
        return replace(settings, envs=tuple(change(each) if each.name == env.name else each for each in settings.envs))

    return Move(Edit(key, text, env.name), apply)


def _framework_move(env: EnvWish, wish: FrameworkWish, version: str, source: str) -> Move:
    listed = None if wish.companions is None else dict.fromkeys(wish.companions, "")
    new = FrameworkWish(wish.name, version, source, wish.cite, companions=listed)
    usual = source == usual_source(wish.name)
    return _in_env(
        env,
        wish.name,
        version if usual else f"{{version: {version}, source: {source}}}",
        lambda each: replace(each, frameworks=tuple(new if f.name == wish.name else f for f in each.frameworks)),
    )


def _framework(tables: Tables, cards: list[Card], env: EnvWish, wish: FrameworkWish) -> Dimension:
    usual = usual_source(wish.name)
    keeps_source = wish.source != WHEEL and (is_catalogued(tables, wish.name, wish.source) or wish.name != "caffe")
    sources = list(dict.fromkeys([wish.source if keeps_source else usual, usual]))
    known = [build.version for build in builds_of(tables, wish.name, usual, True)]
    versions = _by_distance(known, wish.version) if wish.version != LATEST else known[::-1] if wish.range else []
    newest = {cut(version, 2): version for version in known}
    versions = [v for v in versions if v == newest[cut(v, 2)] or cut(v, 2) == cut(wish.version, 2)]
    named = {pair for pair in (wish.companions or {}).items() if pair[1]}
    paired = [b.version for b in builds_of(tables, wish.name, usual, True) if named & set(b.framework.companions)]
    versions = sorted(dict.fromkeys([*paired, *versions]), key=lambda version: version != wish.version)
    # A channel that the tables lack would pass any version, so no other is offered from it.
    pairs = [(v, s) for v in versions for s in sources if is_catalogued(tables, wish.name, s)]
    sound = {
        (build.version, source)
        for source in {source for _, source in pairs}
        for build in builds_of(tables, wish.name, source, True)
        if not range_limit(tables, cards, build.own_cudnn)
    }
    pairs = [pair for pair in pairs if pair in sound]
    return [_framework_move(env, wish, version, source) for version, source in (*pairs, (LATEST, usual))]


def _python(env: EnvWish) -> Dimension:
    def move(python: str) -> Move:
        return _in_env(env, "python", python, lambda each: replace(each, python=python, python_choices=()))

    free = _in_env(env, "python", AUTO, lambda each: replace(each, python=AUTO, python_choices=()))
    return [*map(move, _by_distance(PYTHONS, env.python or "3.12")), free]


def _toolkits(tables: Tables, wishes: tuple[ToolkitWish, ...]) -> Iterator[Dimension]:
    known = [row["cuda"] for row in tables.get("cuda", "toolkits")]
    names = [wish.version for wish in wishes]
    automatic = _setting("cuda", AUTO, toolkits=(ToolkitWish(),))
    if UNMANAGED in names:
        yield [automatic]
    if {AUTO, UNMANAGED} & set(names):
        return

    def listed(versions: list[str], note: str = "") -> Move:
        toolkits = tuple(next((w for w in wishes if w.version == v), ToolkitWish(v)) for v in versions)
        return _setting("cuda", f"[{', '.join(versions)}]" if versions[1:] else versions[0], note, toolkits=toolkits)

    others = [[v for v in _by_distance(known, name) if v not in names] for name in names]
    swaps = [listed([*names[:i], v, *names[i + 1 :]]) for i, versions in enumerate(others) for v in versions]
    yield [*swaps, automatic]
    yield [listed([*names, version], " to keep both" if len(names) == 1 else "") for version in others[0]]


def _cudnn(tables: Tables, wish: CudnnWish) -> Dimension:
    known = [row["cudnn"] for row in tables.get("cudnn", "releases")]
    versions = [] if wish.version == AUTO else _by_distance(known, wish.version)
    return [_setting("cudnn", version, cudnn=CudnnWish(version)) for version in (*versions, AUTO)]


def _driver(tables: Tables, wish: DriverWish, windows: bool) -> Dimension:
    rows = tables.get("ubuntu", "releases")
    known = [branch for row in rows for branch in (*row["nvidia"], *row["distro"])]
    known = [row["driver_native"] for row in tables.get("cuda", "windows")] + ["580"] if windows else known
    versions = [] if wish.version in (AUTO, UNMANAGED) else _by_distance(known, cut(wish.version, 1))
    versions.sort(key=lambda version: abs(numbers(version)[0] - numbers(wish.version)[0]))
    return [_setting("driver", version, driver=DriverWish(version)) for version in (*versions, AUTO)]


def _dimensions(settings: Settings, facts: Facts, tables: Tables) -> list[Dimension]:
    """Those that people mind least come first."""
    found = [_cudnn(tables, settings.cudnn)] if settings.cudnn.version not in (AUTO, UNMANAGED) else []
    found += _toolkits(tables, settings.toolkits)
    if replace(settings.driver, cite=None) != DriverWish():
        found.append(_driver(tables, settings.driver, facts.distribution == "windows"))
    envs = [env for env in settings.envs if env.frameworks and not env.absent]
    cards = [identify(tables, gpu) for gpu in facts.gpus]
    return (
        found + [_python(env) for env in envs] + [_framework(tables, cards, e, w) for e in envs for w in e.frameworks]
    )


def _applied(settings: Settings, moves: Sequence[Move]) -> Settings:
    return reduce(lambda changed, move: move.apply(changed), moves, settings)


def _together(settings: Settings, dimensions: list[Dimension], works: Callable[[Settings], bool]) -> list[Move]:
    """Frees every setting, takes back each that need not move, and brings the rest as near as they go."""
    moves = {index: dimension[-1] for index, dimension in enumerate(dimensions)}

    def attempt(changed: dict[int, Move]) -> bool:
        return works(_applied(settings, list(changed.values())))

    if not attempt(moves):
        return []
    for index in reversed(range(len(dimensions))):
        if attempt(fewer := {i: move for i, move in moves.items() if i != index}):
            moves = fewer
    for index in reversed(list(moves)):
        moves[index] = next(move for move in dimensions[index] if attempt(moves | {index: move}))
    for index in list(moves):
        if attempt(fewer := {i: move for i, move in moves.items() if i != index}):
            moves = fewer
    return list(moves.values())


def find_fixes(
    settings: Settings, facts: Facts, tables: Tables, works: Callable[[Settings], bool]
) -> tuple[tuple[Edit, ...], ...]:
    dimensions = _dimensions(settings, facts, tables)
    singles = [next((move for move in moves if works(move.apply(settings))), None) for moves in dimensions]
    fixes: list[tuple[Edit, ...]] = [(move.edit,) for move in singles if move]
    if not fixes:
        freeable = [moves for moves in dimensions if moves and moves[-1].edit.value in (AUTO, LATEST)]
        attempts = [_together(settings, order, works) for order in (freeable, freeable[::-1])]
        edits = [sorted((move.edit for move in moves), key=lambda edit: (edit.env, edit.key)) for moves in attempts]
        fixes = sorted(map(tuple, filter(None, edits)), key=len)
    return tuple(dict.fromkeys(fixes))[:MOST_FIXES]


def worded(fixes: Sequence[Sequence[Edit]]) -> str:
    def one(edit: Edit) -> str:
        return f"`{edit.key}: {edit.value}`" + f" in the env {edit.env}" * bool(edit.env) + edit.note

    return "set " + ", or ".join(" and ".join(map(one, fix)) for fix in fixes)
