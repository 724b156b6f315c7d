"""The list of what will not come back: all that is people's on the disk that would be wiped, and in no inventory."""

import posixpath
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, get_args

from provision import remote
from provision.engine.host import Host
from provision.model.change import abridged
from provision.model.summary import Loss, Losses, LossKind
from provision.remote.leftovers import NOT_SEARCHED
from provision.transport.calls import Call

LARGE_FOLDER_BYTES = 100 * 10**6  # one of this size in a home gets a line of its own
_CRON_FOLDERS = ("/var/spool/cron/", "/etc/cron")
_UNIT_FOLDERS = ("/etc/systemd/", "/usr/lib/systemd/", "/lib/systemd/", "/usr/local/lib/systemd/")
_FEWEST_IN_A_GROUP = 3
_SHARE_FOR_CHECKOUTS = 0.25  # of the time

Place = dict[str, Any]  # as the agent's `leftovers` describes it


def _kind_of(place: Place) -> LossKind:
    if place["path"].startswith(_CRON_FOLDERS):
        return "cron"
    if place["path"].startswith(_UNIT_FOLDERS):
        return "unit"
    if place["kind"] == "edited":
        return "edited"
    return "file" if place["kind"] == "file" else "folder"


def _loss_of(place: Place) -> Loss:
    detail = f"a link to {place['link']}" if place["link"] else ""
    return Loss(_kind_of(place), place["path"], place["owner"], place["bytes"], detail, at_least=place["at_least"])


def _folder_to_group_in(place: Place) -> str | None:
    """Return the folder on whose line this place may stand with others, or None if it always has its own."""
    path = place["path"]
    kind = _kind_of(place)
    if kind == "unit" and place["link"] == "/dev/null":
        return str(posixpath.dirname(path))
    if kind not in ("file", "folder") or place["bytes"] >= LARGE_FOLDER_BYTES or place["at_least"]:
        return None
    folders = path.split("/")[:-1]
    if path.startswith("/usr/"):  # a program that has updated itself leaves hundreds among its package's files
        return "/".join(folders[:4])
    return "/".join(folders) if kind == "file" and len(folders) > 1 else None


def _losses_outside_homes(places: Sequence[Place]) -> list[Loss]:
    """Return a loss for each place, but just one for many small things, or masked units, of one folder and owner."""
    losses = []
    alike: dict[tuple[str, str, bool], list[Place]] = {}
    for place in places:
        if folder := _folder_to_group_in(place):
            alike.setdefault((folder, place["owner"], _kind_of(place) == "unit"), []).append(place)
        else:
            losses.append(_loss_of(place))
    for (folder, owner, are_units), group in alike.items():
        if len(group) < _FEWEST_IN_A_GROUP:
            losses += map(_loss_of, group)
            continue
        names = tuple(place["path"].removeprefix(f"{folder}/") for place in group)
        total = sum(place["bytes"] for place in group)
        losses.append(Loss("unit" if are_units else "file", folder, owner, total, "masked" if are_units else "", names))
    return losses


def _losses_in_home(home: str, owner: str, places: Sequence[Place]) -> list[Loss]:
    inside = [place for place in places if posixpath.dirname(place["path"]) == home]
    large = [place for place in inside if place["bytes"] >= LARGE_FOLDER_BYTES or place["at_least"]]
    small = [place for place in inside if place not in large]
    losses = [_loss_of(place) for place in large]
    if small:
        names = sorted((posixpath.basename(place["path"]) for place in small), key=lambda name: name.startswith("."))
        losses.append(Loss("home", home, owner, sum(place["bytes"] for place in small), names=tuple(names)))
    return losses


def _unsaved_in_words(counts: Mapping[str, int]) -> str:
    phrases = []
    for key, singular, plural in (
        ("commits", "commit that no remote has", "commits that no remote has"),
        ("files", "changed or new file", "changed or new files"),
        ("stashes", "stash", "stashes"),
    ):
        if counts[key]:
            phrases.append(f"{counts[key]} {singular if counts[key] == 1 else plural}")
    return ", ".join(phrases)


def _add_checkouts(host: Host, owners: Mapping[str, str], seconds: float, losses: Losses) -> None:
    """Add the checkouts with work that exists nowhere else. git runs as each one's owner, never as root for others."""
    deadline = time.monotonic() + seconds
    unexamined = []
    for folder, owner in sorted(owners.items()):
        answer: dict[str, Any] = {}
        if time.monotonic() < deadline:
            [answer] = host.agent.batch([Call(remote.checkouts.unsaved_work, path=folder).as_account(owner)])
        if answer.get("value") is None:
            unexamined.append(folder)
        elif unsaved := _unsaved_in_words(answer["value"]):
            [size] = host.agent.ask(Call(remote.leftovers.sizes_of, paths=[folder], seconds=1))
            losses.found.append(Loss("checkout", folder, owner, size["bytes"], unsaved, at_least=size["at_least"]))
    if unexamined:
        losses.not_searched.append(f"whether these checkouts have unpushed work: {abridged(unexamined)}")


def _gaps(found: Mapping[str, Any], is_root: bool) -> list[str]:
    gaps = [", ".join(NOT_SEARCHED)]
    if found["kept"]:
        gaps.append(f"other disks and servers, which must be left out of the wipe: {', '.join(found['kept'])}")
    if found["unreadable"]:
        reason = "what could not be read" if is_root else "what only sudo can read"
        gaps.append(f"{reason}: {abridged(found['unreadable'])}")
    unfinished = found["unfinished"] + [place["path"] for place in found["places"] if place["at_least"]]
    if unfinished:
        gaps.append(f"the rest of {abridged(unfinished)}, for lack of time; --search-time allows more")
    return gaps


def find_losses(host: Host, homes: Mapping[str, str], covered: Collection[str], seconds: float) -> Losses:
    """Search the host. `homes` has each account's, and `covered` the paths that the inventory brings back."""
    host.announce("looking for what will not come back")
    owners = {home: name for name, home in reversed(list(homes.items()))}
    call = Call(
        remote.leftovers.leftovers,
        homes=sorted(owners),
        covered=sorted(covered),
        seconds=seconds * (1 - _SHARE_FOR_CHECKOUTS),
    )
    found = host.agent.ask(call)

    losses = Losses(not_searched=_gaps(found, host.agent.is_root))
    losses.found += _losses_outside_homes([place for place in found["places"] if place["kind"] != "in home"])
    for home, owner in sorted(owners.items()):
        losses.found += _losses_in_home(home, owner, [place for place in found["places"] if place["kind"] == "in home"])
    _add_checkouts(host, found["checkouts"], seconds * _SHARE_FOR_CHECKOUTS, losses)
    return losses


def in_order(losses: Sequence[Loss]) -> list[Loss]:
    """Return the losses by kind, with what is most easily overlooked first."""
    kinds = get_args(LossKind)
    return sorted(losses, key=lambda loss: (kinds.index(loss.kind), loss.path))
