"""The state of a git checkout."""

import os
from typing import Any, Dict, Optional

from provision.remote.commands import run

# With these, git asks for no password, and takes no lock in order to look.
GIT_VARIABLES = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


def _git(path: str, *arguments: str) -> Optional[str]:
    result = run(["git", "-C", path] + list(arguments), GIT_VARIABLES)
    return None if result["status"] else str(result["stdout"].strip())


def describe(path: str, wanted: str = "") -> Dict[str, Any]:
    """Return the folder's `path` and whether it `is_taken`. If it is a checkout, also:

    url, head: its origin and its commit.
    commit, ref: those that provision last set it to. For somebody's own clone, the last commit that its origin has too.
    has_wanted: whether the commit `wanted` is `head`, or comes before it.
    is_edited: whether a file that git tracks has been changed.
    """
    path = os.path.expanduser(path)
    is_empty_folder = os.path.isdir(path) and not os.listdir(path)
    state = {"path": path, "is_taken": os.path.lexists(path) and not is_empty_folder}  # type: Dict[str, Any]
    head = _git(path, "rev-parse", "HEAD") if os.path.exists(path + "/.git") else None
    if not head:
        return state
    lines = (_git(path, "config", "--local", "--list") or "").splitlines()
    settings = dict(line.partition("=")[::2] for line in lines)
    commit = settings.get("provision.commit") or _git(path, "merge-base", "HEAD", "origin/HEAD") or head
    state.update(
        url=settings.get("remote.origin.url", ""),
        head=head,
        commit=commit,
        ref=settings.get("provision.ref", ""),
        is_ours="provision.commit" in settings,
        has_wanted=bool(wanted) and _git(path, "merge-base", "--is-ancestor", wanted, "HEAD") is not None,
        is_edited=_git(path, "status", "--porcelain", "--untracked-files=no", "--ignore-submodules=untracked") != "",
    )
    return state


def _count_unpushed(path: str, tip: str, our_commit: str = "") -> int:
    elsewhere = ["--remotes", "--tags"] + ([our_commit] if our_commit else [])
    count = _git(path, "rev-list", "--count", "--ignore-missing", tip, "--not", *elsewhere, "--")
    return 1 if count is None else int(count)  # what cannot be read is taken for work


def survey(path: str, remote: str) -> Dict[str, Any]:
    """Return a folder's `path`, and whether it `exists` and `is_taken`. If it is no checkout, git's `errors`. Else:

    head, branch, url: its commit, its branch or "", and the remote's address.
    default_branch, our_commit: the remote's main branch, and where provision last put the checkout; "" if unknown.
    is_edited, has_submodules, has_stale_submodules: the last if one is missing or at another commit.
    unpushed: for HEAD and each branch, how many of its commits no remote or tag has. HEAD's leave out ours.
    """
    path = os.path.normpath(os.path.expanduser(path))
    exists = os.path.lexists(path)
    is_empty_folder = os.path.isdir(path) and not os.listdir(path)
    found = {"path": path, "exists": exists, "is_taken": exists and not is_empty_folder}  # type: Dict[str, Any]
    if not os.path.exists(path + "/.git"):
        return dict(found, errors=[])
    head = run(["git", "-C", path, "rev-parse", "HEAD"], GIT_VARIABLES)
    if head["status"]:
        return dict(found, errors=head["stderr"].splitlines()[:1])

    our_commit = _git(path, "config", "--local", "provision.commit") or ""
    unpushed = {"HEAD": _count_unpushed(path, "HEAD", our_commit)}
    for ref in (_git(path, "for-each-ref", "--format=%(refname)", "refs/heads") or "").splitlines():
        unpushed[ref[len("refs/heads/") :]] = _count_unpushed(path, ref)
    remote_refs = "refs/remotes/{}/".format(remote)
    has_submodules = os.path.exists(path + "/.gitmodules")
    submodules = (_git(path, "submodule", "status", "--recursive") or "") if has_submodules else ""
    found.update(
        head=head["stdout"].strip(),
        branch=(_git(path, "symbolic-ref", "--quiet", "HEAD") or "")[len("refs/heads/") :],
        url=_git(path, "config", "--local", "remote.{}.url".format(remote)) or "",
        default_branch=(_git(path, "symbolic-ref", "--quiet", remote_refs + "HEAD") or "")[len(remote_refs) :],
        our_commit=our_commit,
        is_edited=_git(path, "status", "--porcelain", "--untracked-files=no", "--ignore-submodules=untracked") != "",
        has_submodules=has_submodules,
        has_stale_submodules=any(line.startswith(("-", "+")) for line in submodules.splitlines()),
        unpushed=unpushed,
    )
    return found


def unsaved_work(path: str) -> Optional[Dict[str, int]]:
    """Count what a checkout has and its remotes lack. Return None if git cannot read it."""
    # A checkout's own settings could otherwise have git start a program.
    changed = _git(path, "-c", "core.fsmonitor=", "status", "--porcelain")
    commits = _git(path, "rev-list", "--branches", "--ignore-missing", "HEAD", "--not", "--remotes")
    if changed is None or commits is None:
        return None
    return {
        "commits": len(commits.splitlines()),
        "files": len(changed.splitlines()),
        "stashes": len((_git(path, "stash", "list") or "").splitlines()),
    }
