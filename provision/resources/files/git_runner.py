"""Runs git for the `git` task."""

from dataclasses import dataclass, replace

from provision.downloads.git import git_command
from provision.downloads.session import Session
from provision.model.secrets import redact
from provision.remote.commands import STATUS_NOT_FOUND
from provision.resources.modes import with_umask
from provision.resources.state import NotYet

# ssh adds a key that it accepts to the first of these files, so a plan adds none.
_LEARN_NO_KEYS = "-o UpdateHostKeys=no -o 'UserKnownHostsFile=/dev/null ~/.ssh/known_hosts'"


@dataclass(frozen=True)
class Revision:
    commit: str  # as the task gave it, if the repository has no name for it
    ref: str | None = None  # such as refs/tags/v1

    @property
    def branch(self) -> str | None:
        if self.ref and self.ref.startswith("refs/heads/"):
            return self.ref.removeprefix("refs/heads/")
        return None


@dataclass(frozen=True)
class Git:
    session: Session
    url: str
    ssh_options: str
    umask: str | None

    def _session(self, more_ssh_options: str = "") -> Session:
        environment = dict(self.session.environment)
        ssh = environment.get("GIT_SSH_COMMAND") or environment.get("GIT_SSH") or "ssh"
        environment["GIT_SSH_COMMAND"] = f"{ssh} {self.ssh_options} {more_ssh_options}"
        return replace(self.session, environment=environment)

    def run(self, *arguments: str) -> None:
        with git_command(self.session, self.url, arguments) as (command, variables):
            self._session().run_job(with_umask(command, self.umask), variables)

    def resolve(self, version: str) -> Revision | None:
        """Ask the repository for a branch, a tag or HEAD. Return None if it has none of that name."""
        branch, tag = f"refs/heads/{version}", f"refs/tags/{version}"
        # An annotated tag is an object of its own, and the name with ^{} gives its commit.
        names = ["HEAD"] if version == "HEAD" else [branch, f"{tag}^{{}}", tag]
        accepts_keys = "StrictHostKeyChecking" in self.ssh_options
        session = self._session(_LEARN_NO_KEYS if accepts_keys else "-o UpdateHostKeys=no")
        with git_command(self.session, self.url, ["ls-remote", "--", self.url, *names]) as (command, variables):
            answer = session.run_readonly(command, variables)
        if answer["status"] == STATUS_NOT_FOUND:
            raise NotYet("the host has no git", hint="install the package git with an earlier task")
        if answer["status"]:
            raise NotYet(f"cannot read the repository {redact(self.url)}", answer["stderr"].splitlines()[-6:])

        commits = {}
        for line in answer["stdout"].splitlines():
            commit, _, name = line.partition("\t")
            commits[name] = commit
        for name in names:
            if name in commits:
                return Revision(commits[name], name.removesuffix("^{}"))
        return None
