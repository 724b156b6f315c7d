"""Following a path once, by descriptors, so that nobody can change where it leads while it is in use.

An account can replace anything in its own folders with a link at any moment. Root therefore never uses a path twice.
It opens each folder on the way, checks what it has opened, and then works through /proc/PID/fd, whose entries stand
for the open things themselves.
"""

import contextlib
import errno
import os
import pwd
import stat
from typing import Any, Iterator, List, Optional, Tuple

MAX_LINKS = 40  # as many as Linux follows
O_PATH = 0o10000000  # the same on x86-64 and ARM; some builds of Python lack the name


def name_of(lookup: Any, number: int) -> str:
    """Return the name of an account or a group, or its number if it has none. `lookup` is getpwuid or getgrgid."""
    try:
        return str(lookup(number)[0])
    except KeyError:
        return str(number)


def path_of(descriptor: int) -> str:
    """Return a path that always leads to what is open. A program that root starts can use it too."""
    return "/proc/{}/fd/{}".format(os.getpid(), descriptor)


def _is_open_to_accounts(folder: os.stat_result) -> bool:
    """Return whether any account but root can add or replace names in a folder."""
    return folder.st_uid != 0 or bool(folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def _names_in(path: str) -> List[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


class _Step:
    """One name of a path, held open. If it is a link, the link itself is opened."""

    def __init__(self, name: str, folder: Optional[int]) -> None:
        flags = O_PATH | os.O_NOFOLLOW
        try:
            # The automounter mounts a folder only when it is asked for as a folder.
            self.descriptor = os.open(name, flags | os.O_DIRECTORY, dir_fd=folder)
        except NotADirectoryError:
            self.descriptor = os.open(name, flags, dir_fd=folder)
        self.name = name
        self.status = os.fstat(self.descriptor)


class Located:
    """Where a path led. Each folder on the way, and the thing at its end, are held open."""

    def __init__(self) -> None:
        self._steps = [_Step("/", None)]
        # If the walk stopped early: the names that were left, and the error that stopped it.
        self._unreached = []  # type: List[str]
        self._obstacle = None  # type: Optional[OSError]

    def walk(self, path: str, follow: bool) -> None:
        """Open each name of a path in turn, resolving links as the kernel would."""
        names = _names_in(path)
        accounts_links = []  # type: List[Tuple[int, str]]  # the owner and path of each link that an account made
        links_followed = 0
        while names:
            name = names.pop(0)
            if name == "..":
                if len(self._steps) > 1:
                    self._step_back()
                continue

            folder = self._steps[-1]
            try:
                step = _Step(name, folder.descriptor)
            except OSError as error:
                self._unreached = [name] + names
                self._obstacle = error
                break
            self._steps.append(step)
            if not stat.S_ISLNK(step.status.st_mode):
                continue
            if not names and not follow:  # the link itself is what was asked for
                break

            links_followed += 1
            if links_followed > MAX_LINKS:
                self._unreached = names
                self._obstacle = OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                break
            if step.status.st_uid != 0 and _is_open_to_accounts(folder.status):
                accounts_links.append((step.status.st_uid, self.path))
            target = os.readlink("", dir_fd=step.descriptor)
            self._step_back()
            if target.startswith("/"):
                while len(self._steps) > 1:
                    self._step_back()
            names = _names_in(target) + names

        if os.getuid() == 0:
            self._check_links(accounts_links, follow)

    def _check_links(self, accounts_links: List[Tuple[int, str]], follow: bool) -> None:
        """Fail unless each account whose link was followed owns the place where the walk ended."""
        steps = self._steps
        if not follow and not self._unreached:
            steps = steps[:-1]  # the last name is what will be worked on, so its folder is what counts
        for link_owner, link in accounts_links:
            if steps[-1].status.st_uid != link_owner:
                reached = os.path.join(*[step.name for step in steps])
                reason = "root does not follow this link of {0}'s to {1}, which is not {0}'s"
                raise PermissionError(errno.EPERM, reason.format(name_of(pwd.getpwuid, link_owner), reached), link)

    def _step_back(self) -> None:
        os.close(self._steps.pop().descriptor)

    def close(self) -> None:
        while self._steps:
            self._step_back()

    def _failure(self) -> OSError:
        """Return the error that stopped the walk, with the whole path in it."""
        assert self._obstacle
        return OSError(self._obstacle.errno, self._obstacle.strerror, self.path)

    @property
    def path(self) -> str:
        """The path, with the links that were followed resolved."""
        names = [step.name for step in self._steps] + self._unreached
        return os.path.normpath(os.path.join(*names))

    @property
    def status(self) -> Optional[os.stat_result]:
        """The status of what is at the end of the path, or None if nothing is there."""
        if not self._unreached:
            return self._steps[-1].status
        if isinstance(self._obstacle, (FileNotFoundError, NotADirectoryError)):
            return None
        raise self._failure()

    @property
    def is_file(self) -> bool:
        return self.status is not None and stat.S_ISREG(self.status.st_mode)

    @property
    def is_folder(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)

    @property
    def is_link(self) -> bool:
        return self.status is not None and stat.S_ISLNK(self.status.st_mode)

    @property
    def only_root_can_redirect(self) -> bool:
        """Whether no account but root can change where the path leads."""
        folders = [step.status for step in self._steps if stat.S_ISDIR(step.status.st_mode)]
        return not any(_is_open_to_accounts(folder) for folder in folders)

    @property
    def itself(self) -> str:
        """A path to the very thing that was found, whatever becomes of its name. Do not use it for a link."""
        if self._unreached:
            raise self._failure()
        return path_of(self._steps[-1].descriptor)

    @property
    def entry(self) -> str:
        """A path to the last name, in the folder that was found. It is for calls that do not follow a last link."""
        if len(self._unreached) > 1:
            raise self._failure()
        if os.getuid() != 0 or self.path == "/":
            # An account needs no such care, and the programs that it starts may not see its descriptors.
            return self.path
        folder = self._steps[-1] if self._unreached else self._steps[-2]
        return os.path.join(path_of(folder.descriptor), os.path.basename(self.path))

    def as_user_knows_it(self, path: str) -> str:
        """Turn a path through one of the descriptors back into an ordinary one. Return any other path unchanged."""
        ordinary = ""
        for step in self._steps:
            ordinary = os.path.join(ordinary, step.name)
            by_descriptor = path_of(step.descriptor)
            if (path + "/").startswith(by_descriptor + "/"):
                return ordinary + path[len(by_descriptor) :]
        return path


@contextlib.contextmanager
def locate(path: str, follow: bool = False) -> Iterator[Located]:
    """Walk an absolute path, and hold it open for the block. With `follow`, a link at its end is followed too."""
    place = Located()
    try:
        place.walk(path, follow)
        yield place
    except OSError as error:
        if isinstance(error.filename, str):
            error.filename = place.as_user_knows_it(error.filename)
        raise
    finally:
        place.close()
