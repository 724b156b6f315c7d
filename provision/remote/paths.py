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
from typing import Any, Iterator, List, Optional

MAX_LINKS = 40
O_PATH = 0o10000000  # the same on x86-64 and ARM; some builds of Python lack the name


def name_of(lookup: Any, number: int) -> str:
    try:
        return str(lookup(number)[0])
    except KeyError:
        return str(number)


def path_of(descriptor: int) -> str:
    """Return a path that always leads to what is open. A program that root starts can use it too."""
    return "/proc/{}/fd/{}".format(os.getpid(), descriptor)


def is_open_to_accounts(folder: os.stat_result) -> bool:
    return bool(folder.st_uid or folder.st_mode & 0o022)


def _names_in(path: str) -> List[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


class _Step:
    """One name of a path, open. A link is itself opened, not followed."""

    def __init__(self, name: str, folder: Optional[int]) -> None:
        flags = O_PATH | os.O_NOFOLLOW
        try:
            # Only asking for a folder makes the automounter mount it.
            self.descriptor = os.open(name, flags | os.O_DIRECTORY, dir_fd=folder)
        except NotADirectoryError:
            self.descriptor = os.open(name, flags, dir_fd=folder)
        self.name = name
        self.status = os.fstat(self.descriptor)


class Located:
    """Where a path led. Its folder, and what is at its end, are held open."""

    def __init__(self) -> None:
        self._steps = [_Step("/", None)]
        self._unreached = []  # type: List[str]
        self._obstacle = None  # type: Optional[OSError]

    def walk(self, path: str, follow: bool) -> None:
        names = _names_in(path)
        accounts_links = []  # type: List[Any]
        links = 0
        while names:
            name = names.pop(0)
            if name == "..":
                self.close_from(max(len(self._steps) - 1, 1))
                continue
            folder = self._steps[-1]
            try:
                step = _Step(name, folder.descriptor)
            except OSError as error:
                self._unreached, self._obstacle = [name] + names, error
                break
            self._steps.append(step)
            if not stat.S_ISLNK(step.status.st_mode) or not (names or follow):
                continue
            links += 1
            if links > MAX_LINKS:
                self._unreached, self._obstacle = names, OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                break
            if step.status.st_uid and is_open_to_accounts(folder.status):
                accounts_links.append((step.status.st_uid, self.path))
            target = os.readlink("", dir_fd=step.descriptor)
            self.close_from(1 if target.startswith("/") else len(self._steps) - 1)
            names = _names_in(target) + names
        if not os.getuid():
            self._check_links(accounts_links, follow)

    def _check_links(self, accounts_links: List[Any], follow: bool) -> None:
        """Root follows an account's link only to what that account owns."""
        steps = self._steps if follow or self._unreached else self._steps[:-1]
        for maker, link in accounts_links:
            if steps[-1].status.st_uid != maker:
                reached = os.path.join(*[step.name for step in steps])
                reason = "root does not follow this link of {0}'s to {1}, which is not {0}'s"
                raise PermissionError(errno.EPERM, reason.format(name_of(pwd.getpwuid, maker), reached), link)

    def close_from(self, depth: int) -> None:
        while len(self._steps) > depth:
            os.close(self._steps.pop().descriptor)

    def _failure(self) -> OSError:
        assert self._obstacle
        return OSError(self._obstacle.errno, self._obstacle.strerror, self.path)

    @property
    def path(self) -> str:
        """The path, with the links that were followed resolved."""
        return os.path.normpath(os.path.join(*[step.name for step in self._steps] + self._unreached))

    @property
    def status(self) -> Optional[os.stat_result]:
        """What is at the end, or None if nothing is."""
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
    def is_roots_alone(self) -> bool:
        """Whether no other account can change where the path leads."""
        folders = [step.status for step in self._steps if stat.S_ISDIR(step.status.st_mode)]
        return not any(is_open_to_accounts(folder) for folder in folders)

    @property
    def itself(self) -> str:
        """A path for the very thing that was found, whatever becomes of its name. Not for a link."""
        if self._unreached:
            raise self._failure()
        return path_of(self._steps[-1].descriptor)

    @property
    def entry(self) -> str:
        """A path for the last name, in the folder that was found. It is for calls that do not follow a last link."""
        if len(self._unreached) > 1:
            raise self._failure()
        if os.getuid() or self.path == "/":
            # An account needs no such care, and the programs that it starts may not see its descriptors.
            return self.path
        folder = self._steps[-1] if self._unreached else self._steps[-2]
        return os.path.join(path_of(folder.descriptor), os.path.basename(self.path))

    def in_plain_words(self, name: str) -> str:
        """Turn a path through one of the descriptors back into the one that the user knows."""
        known = ""
        for step in self._steps:
            known = os.path.join(known, step.name)
            through = path_of(step.descriptor)
            if (name + "/").startswith(through + "/"):
                return known + name[len(through) :]
        return name


@contextlib.contextmanager
def locate(path: str, follow: bool = False) -> Iterator[Located]:
    """Walk an absolute path. With `follow`, a link at its end is followed too."""
    found = Located()
    try:
        found.walk(path, follow)
        yield found
    except OSError as error:
        if isinstance(error.filename, str):
            error.filename = found.in_plain_words(error.filename)
        raise
    finally:
        found.close_from(0)
