"""The `git` task."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change, Outcome
from provision.model.errors import HostError, TaskFailed
from provision.model.secrets import redact, without_credentials
from provision.resources.arguments import BY_ANSIBLE, arg
from provision.resources.base import Footprint, Resource
from provision.resources.files.git_runner import Git, Revision
from provision.resources.files.git_undo import undo_clone, undo_move
from provision.resources.foreign.handover import arguments_for_ansible, handed_over
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

Checkout = Mapping[str, Any]  # as `remote.checkouts.survey` describes it

_SHORT = 12
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_SAVE_OR_FORCE = "commit and push that work, or set `force: true` to discard it"


@dataclass(frozen=True)
class GitWork:
    found: Checkout
    wanted: Revision


def _plain_address(url: str) -> str:
    return without_credentials(url).removeprefix("file://").rstrip("/")


@dataclass(frozen=True, kw_only=True)
class GitTask(Resource):
    """Clones a repository, or moves a checkout to a version. Only `force` discards edits or unpushed commits."""

    is_in_ansible: ClassVar[bool] = True
    repo: str = arg("name", "The repository's address, or its path on the host", aliases=("name",))
    dest: str | None = arg("any_path", "The checkout's folder", None)
    version: str = arg("name", "A branch, a tag or a commit. HEAD follows the branch that is checked out", "HEAD")
    update: bool = arg("bool", "If false, a checkout that is there is left alone", True)
    force: bool = arg("bool", "Discard edits and unpushed commits. That cannot be rolled back", False)
    depth: int = arg("number", "Fetch only this many commits. A bare commit needs `refspec` for that", 0)
    single_branch: bool = arg("bool", "Clone only the history of `version`", False)
    recursive: bool = arg("bool", "Check the submodules out too", True)
    remote: str = arg("name", "The remote's name", "origin")
    refspec: str | None = arg("name", "More to fetch, such as a pull request", None)
    reference: str | None = arg("any_path", "A repository on the host to borrow objects from", None)
    key_file: str | None = arg("any_path", "An SSH key on the host", None)
    ssh_opts: tuple[str, ...] = arg("command", "More options for ssh", ())
    accept_newhostkey: bool = arg("bool", "Trust the server's SSH key if none is known yet", False)
    accept_hostkey: bool = arg("bool", "Trust any SSH key of the server's, even one that has changed", False)
    umask: str | None = arg("umask", "The umask to run git with", None)
    executable: str | None = arg("any_path", f"The git to use{BY_ANSIBLE}", None)
    clone: bool = arg("bool", f"Set it to false to only ask for the commit{BY_ANSIBLE}", True)
    bare: bool = arg("bool", f"Make a bare repository{BY_ANSIBLE}", False)
    separate_git_dir: str | None = arg("any_path", f"Where to keep .git{BY_ANSIBLE}", None)
    track_submodules: bool = arg("bool", f"Move submodules to their newest commits{BY_ANSIBLE}", False)
    verify_commit: bool = arg("bool", f"Check the commit's signature{BY_ANSIBLE}", False)
    gpg_allowlist: tuple[str, ...] = arg("items", f"The keys to accept{BY_ANSIBLE}", (), aliases=("gpg_whitelist",))
    archive: str | None = arg("any_path", f"Also write the checkout to this archive{BY_ANSIBLE}", None)
    archive_prefix: str | None = arg("text", f"The folder of its members{BY_ANSIBLE}", None)

    @property
    def target_path(self) -> str | None:
        return self.dest

    def source_urls(self) -> list[str]:
        return [self.repo]

    def expand(self) -> Iterable[Resource]:
        if self.accept_hostkey and self.accept_newhostkey:
            raise self.origin.error("`accept_hostkey` and `accept_newhostkey` do not go together", "give one")
        if names := arguments_for_ansible(self):
            module = handed_over(self, "git", names[0])
            if self.dest is None or self.force or not self.update:
                return [module]
            guard = _NoUnpushedCommits(origin=self.origin, repo=self.repo, dest=self.dest, remote=self.remote)
            return [guard, module]
        if self.dest is None:
            raise self.origin.error("`git` needs `dest`", "add the checkout's folder")
        return [self]

    def _git(self, session: Session) -> Git:
        options = [*self.ssh_opts, "-o", "BatchMode=yes"]
        if self.key_file:
            options += ["-i", self.key_file, "-o", "IdentitiesOnly=yes"]
        if self.accept_hostkey or self.accept_newhostkey:
            options += ["-o", f"StrictHostKeyChecking={'no' if self.accept_hostkey else 'accept-new'}"]
        url = self.repo
        if url.startswith("~"):
            url = session.call(remote.files.describe, path=url)["path"]
        if url.startswith("/"):  # with a bare path, git ignores a depth
            url = f"file://{url}"
        return Git(session, url, shlex.join(options), self.umask)

    @property
    def _checkout_read(self) -> Call[Any]:
        return Call(remote.checkouts.survey, path=str(self.dest), remote=self.remote).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._checkout_read]

    def _has_other_address(self, found: Checkout) -> bool:
        address = _plain_address(self.repo)
        if address.startswith("~"):
            return not found["url"].endswith("/" + address.partition("/")[2])
        return _plain_address(found["url"]) != address

    def _needs_only_the_commit(self, found: Checkout) -> bool:
        has_stale_submodules = self.recursive and found["has_stale_submodules"]
        return not (found["is_edited"] or has_stale_submodules or self._has_other_address(found))

    def _found(self, state: State) -> Checkout:
        found: Checkout = state.value(self._checkout_read)
        predicted = state.files.get(found["path"])
        if predicted and predicted.inode == 0:  # an earlier step removes it, or makes it anew
            return {"path": found["path"], "exists": predicted.exists, "is_taken": False}
        return found

    def change(self, state: State) -> Change | None:
        """Return a change unless the checkout is known to be right. Only `preview` asks the repository."""
        found = self._found(state)
        path = found["path"]
        address = redact(self.repo)
        if not found["is_taken"]:
            summary = f"{path}: clone {address} at {self.version}"
            return Change("+", summary, path, actions=("clone", address, self.version), unknown="its size")
        if "head" not in found:
            hint = "move it away, or run the task as the folder's owner"
            raise NotYet(f"{path} is not empty, and is not a checkout that git can read", found["errors"], hint)
        if not self.update:
            return None
        if found["is_edited"] and not self.force:
            # Roles look for Ansible's words in `msg`.
            values = {"msg": f"Local modifications exist in the destination: {path}", "before": found["head"]}
            raise TaskFailed(f"{path} has edits that are not committed", values, [_SAVE_OR_FORCE])
        is_at_commit = _COMMIT.fullmatch(self.version) and found["head"].startswith(self.version)
        if is_at_commit and self._needs_only_the_commit(found):
            return None
        return Change("~", f"{path}: move to {self.version}", path, actions=("move", address, self.version))

    def _wanted(self, session: Session, found: Checkout) -> Revision:
        version = self.version
        if version == "HEAD" and found["is_taken"]:
            version = found["branch"] or found["default_branch"] or "HEAD"
        revision = self._git(session).resolve(version)
        if revision:
            return revision
        if not _COMMIT.fullmatch(version) and not self.refspec:
            raise HostError(f"{redact(self.repo)} has no branch or tag `{version}`", hint="correct `version`")
        return Revision(version)

    def _lost_commits(self, found: Checkout, wanted: Revision) -> int:
        """Return how many unpushed commits no branch would have any more."""
        stays_at_commit = found["head"].startswith(wanted.commit)
        if stays_at_commit and wanted.branch in (None, found["branch"]):
            return 0
        lost: int = found["unpushed"].get(wanted.branch, 0)
        if not found["branch"] and not stays_at_commit:
            lost += found["unpushed"]["HEAD"]
        return lost

    def _move(self, change: Change, found: Checkout, wanted: Revision) -> Change | None:
        is_at_commit = found["head"].startswith(wanted.commit) and wanted.branch in (None, found["branch"])
        if is_at_commit and self._needs_only_the_commit(found):
            return None
        lost = self._lost_commits(found, wanted)
        if lost and not self.force:
            raise HostError(f"{found['path']} has commits that {self.remote} lacks", hint=_SAVE_OR_FORCE)

        details = []
        if wanted.branch not in (None, found["branch"]):
            details.append(f"~ on the branch {wanted.branch}")
        if found["is_edited"]:
            details.append("- the edits that are not committed")
        if lost:
            details.append(f"- unpushed commits: {lost}")
        if self._has_other_address(found):
            details.append(f"~ {self.remote} {redact(found['url'])} -> {redact(self.repo)}")
        if self.recursive and found["has_stale_submodules"]:
            details.append("~ submodules")
        return replace(
            change,
            summary=f"{found['path']}: move from {found['head'][:_SHORT]} to {wanted.commit[:_SHORT]}",
            details=tuple(details),
            actions=(*change.actions, found["head"], wanted.commit, f"discard={found['is_edited']},{lost}"),
            removals=(f"the local work in {found['path']}",) if lost or found["is_edited"] else (),
            work=GitWork(found, wanted),
        )

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        found = self._found(state)
        try:
            wanted = self._wanted(session, found)
        except NotYet:
            if state.files:  # an earlier step may bring the key, or the repository itself
                return replace(change, provisional=True)
            raise
        if found["is_taken"]:
            return self._move(change, found, wanted)
        return replace(change, actions=(*change.actions, wanted.commit), work=GitWork(found, wanted))

    def footprint(self, change: Change) -> Footprint | None:
        if change.work is None:  # the plan cannot tell yet what the task will do
            return Footprint()
        work = change.work_as(GitWork)
        if change.removals:
            return None
        if change.kind == "+":
            return Footprint(reversals=(undo_clone(self.account, work.found),))
        return Footprint(reversals=(undo_move(self.account, self.remote, work.found),))

    def _depth_options(self, wanted: Revision) -> list[str]:
        # A bare commit may be anywhere in the history.
        can_be_shallow = wanted.ref or self.refspec
        return [f"--depth={self.depth}"] if self.depth and can_be_shallow else []

    def _clone(self, git: Git, path: str, wanted: Revision) -> None:
        options = ["--origin", self.remote, *self._depth_options(wanted)]
        if self.reference:
            options += ["--reference", git.session.call(remote.files.describe, path=self.reference)["path"]]
        if self.single_branch:
            options.append("--single-branch")
        if wanted.ref and self.version != "HEAD" and (self.depth or self.single_branch):
            options += ["--branch", self.version]
        git.run("clone", "--progress", *options, "--", git.url, path)

    def _fetch(self, git: Git, found: Checkout, wanted: Revision) -> None:
        path = found["path"]
        if self._has_other_address(found):
            git.run("-C", path, "remote", "set-url" if found["url"] else "add", self.remote, git.url)
        depth = self._depth_options(wanted)
        if not depth:
            git.run("-C", path, "fetch", "--tags", *(["--force"] if self.force else []), self.remote)
        # A clone of one branch fetches no other unless it is named.
        if wanted.branch:
            git.run(
                "-C", path, "fetch", *depth, self.remote, f"+{wanted.ref}:refs/remotes/{self.remote}/{wanted.branch}"
            )
        elif wanted.ref and depth:
            refspec = wanted.ref if wanted.ref == "HEAD" else f"{'+' if self.force else ''}{wanted.ref}:{wanted.ref}"
            git.run("-C", path, "fetch", *depth, self.remote, refspec)

    def _check_out(self, git: Git, path: str, wanted: Revision) -> None:
        # Without `force`, git itself refuses to overwrite a file that it does not track.
        safety = "--force" if self.force else "--no-overwrite-ignore"
        if wanted.branch:
            git.run("-C", path, "checkout", "--quiet", safety, "-B", wanted.branch, wanted.commit, "--")
            git.run("-C", path, "config", f"branch.{wanted.branch}.remote", self.remote)
            git.run("-C", path, "config", f"branch.{wanted.branch}.merge", str(wanted.ref))
        else:
            git.run("-C", path, "checkout", "--quiet", safety, "--detach", wanted.commit, "--")

    def apply(self, session: Session, state: State, change: Change) -> Outcome:
        work = change.work_as(GitWork)
        found, wanted = work.found, work.wanted
        path = found["path"]
        git = self._git(session)
        if found["is_taken"]:
            self._fetch(git, found, wanted)
        else:
            self._clone(git, path, wanted)
        if self.refspec:
            git.run("-C", path, "fetch", *self._depth_options(wanted), self.remote, self.refspec)
        if found["is_taken"] or self.version != "HEAD":
            self._check_out(git, path, wanted)

        after = session.call(remote.checkouts.survey, path=path, remote=self.remote)
        # This tells our commit from later ones of the owner's, for the next move and for a rollback.
        git.run("-C", path, "config", "provision.commit", after["head"])
        if self.recursive and after["has_submodules"]:
            git.run("-C", path, "submodule", "sync", "--recursive")
            git.run("-C", path, "submodule", "update", "--init", "--recursive", *(["--force"] if self.force else []))

        has_moved = after["head"] != found.get("head") or after["branch"] != found["branch"]
        values = {"before": found.get("head"), "after": after["head"]}
        return Outcome(values, changed=has_moved or not self._needs_only_the_commit(found))

    def remaining(self, session: Session, state: State) -> Change | None:
        return None  # git has checked each step, and the branch may have moved on since

    def returned(self, state: State) -> Mapping[str, Any]:
        head = self._found(state)["head"]
        return {"before": head, "after": head}


class _NoUnpushedCommits(GitTask):
    """Comes before Ansible's module, which would drop them without a word."""

    def change(self, state: State) -> Change | None:
        found = self._found(state)
        if any(found.get("unpushed", {}).values()):
            raise HostError(f"{found['path']} has commits that {self.remote} lacks", hint=_SAVE_OR_FORCE)
        return None

    def returned(self, state: State) -> Mapping[str, Any]:
        return {}


TASK = GitTask
