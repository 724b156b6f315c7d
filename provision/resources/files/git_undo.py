"""The commands with which a rollback undoes a `git` task. A checkout that somebody has worked in since is left."""

from collections.abc import Mapping
from typing import Any

from provision.model.secrets import without_credentials
from provision.resources.base import Reversal

# A rollback runs as root where it can, and git must run as the checkout's account.
_AS_ACCOUNT = 'if [ "$(id -un)" = "$0" ]; then exec "$@"; else exec runuser -u "$0" -- "$@"; fi'

# Each script gets the checkout's folder as $0.
_IS_WHERE_WE_LEFT_IT = """
cd "$0" && test -e .git || exit 1
export GIT_OPTIONAL_LOCKS=0
test "$(git rev-parse HEAD)" = "$(git config provision.commit)" || exit 1
"""
_HOLDS_NO_WORK = """
work='git status --porcelain --ignored && git stash list && git rev-list --branches --not --remotes --tags'
found=$(sh -c "$work" && git submodule --quiet foreach --recursive "$work") && test -z "$found" || exit 1
"""
_REMOVE = """
find . -xdev -mindepth 1 -delete || exit
test "$1" = keep-folder || { cd / && rmdir "$0"; }
"""
# These also get the old commit, branch, remote and address, and the commit that was noted as ours.
_HAS_NO_EDITS = """
test -z "$(git status --porcelain --untracked-files=no)" || exit 1
test "$(git rev-parse HEAD) $(git config "remote.$3.url")" != "$1 $4" || exit 1
test -z "$2" || test -z "$(git rev-list --ignore-missing "refs/heads/$2" --not HEAD "$1" --)" || exit 1
"""
_MOVE_BACK = """
set -e
git checkout --quiet --no-overwrite-ignore ${2:+-B "$2"} "$1" --
git config provision.commit "$5"
test -z "$4" || git config "remote.$3.url" "$4"
git submodule update --recursive
"""


def _reversal(summary: str, account: str, condition: str, action: str, arguments: list[str]) -> Reversal:
    def command(script: str) -> list[str]:
        return ["sh", "-c", _AS_ACCOUNT, account, "sh", "-c", script, *arguments]

    return Reversal(summary, command(condition + action), is_done=command(f"! ({condition})"))


def undo_clone(account: str, found: Mapping[str, Any]) -> Reversal:
    path = found["path"]
    arguments = [path, "keep-folder" if found["exists"] else ""]
    return _reversal(f"remove the checkout {path}", account, _IS_WHERE_WE_LEFT_IT + _HOLDS_NO_WORK, _REMOVE, arguments)


def undo_move(account: str, remote: str, found: Mapping[str, Any]) -> Reversal:
    summary = f"move {found['path']} back to {found['head'][:12]}"
    url = without_credentials(found["url"])
    arguments = [found["path"], found["head"], found["branch"], remote, url, found["our_commit"]]
    return _reversal(summary, account, _IS_WHERE_WE_LEFT_IT + _HAS_NO_EDITS, _MOVE_BACK, arguments)
