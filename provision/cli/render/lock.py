"""What `provision lock` prints: the packages whose locked versions have changed."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.render.hosts import remark_lines
from provision.cli.render.text import COLOURS, count, styled
from provision.lockfile.file import LockFile
from provision.model.change import PackageMove
from provision.model.events import HostReport

_MOVES_SHOWN = 20


def _marked(mark: str, text: str) -> Text:
    return styled((f"  {mark} ", COLOURS[mark]), text)


def _move_line(move: PackageMove) -> Text:
    if move.before and move.after:
        return _marked("~", f"{move.name} {move.before} -> {move.after}")
    if move.after:
        return _marked("+", f"{move.name} {move.after}")
    return _marked("-", f"{move.name} {move.before or ''}")


def _host_lines(report: HostReport, verbose: bool) -> Iterator[Text]:
    moves = [PackageMove(name, before, after) for name, (before, after) in report.locked.items()]
    if not moves:
        yield styled((report.name, "bold"), "  no package has moved")
        return
    yield styled((report.name, "bold"))
    if verbose:
        yield from map(_move_line, moves)
        return

    # A first lock adds hundreds of packages, so those that are new are only counted.
    changed = [move for move in moves if move.before]
    yield from map(_move_line, changed[:_MOVES_SHOWN])
    if len(changed) > _MOVES_SHOWN:
        yield styled((f"    ... {len(changed) - _MOVES_SHOWN} more with -v", "dim"))
    if len(changed) < len(moves):
        yield _marked("+", count(len(moves) - len(changed), "package"))


def lock_lines(reports: list[HostReport], lock: LockFile, verbose: bool) -> Iterator[Text]:
    for report in reports:
        if not report.error:
            yield from _host_lines(report, verbose)
            yield from remark_lines(report, verbose)
    yield styled((f"{lock.name} has {count(len(lock.hosts), 'host')}.", "bold"))
