"""Warnings about users' files, which the command line shows once it has read them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from provision.model.errors import InputError, Problem


class _Notices:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        # A lab that runs its files with Ansible must be able to run them unchanged, slips and all.
        self.is_ansible_project = False
        self._was_shown: dict[Problem, bool] = {}

    def warn(self, problem: Problem) -> None:
        with self._lock:
            self._was_shown.setdefault(problem, False)

    def tolerate(self, *problems: Problem) -> None:
        """Report a mistake that Ansible lets pass: as a warning in an Ansible project, and otherwise as an error."""
        if problems and not self.is_ansible_project:
            raise InputError(*problems)
        for problem in problems:
            self.warn(problem)

    @contextmanager
    def tolerating(self) -> Iterator[None]:
        """Tolerate what the check inside raises."""
        try:
            yield
        except InputError as error:
            self.tolerate(*error.problems)

    @contextmanager
    def as_in_ansible_project(self) -> Iterator[None]:
        """Be tolerant for a while, to read a file that will tell whether this is such a project."""
        before, self.is_ansible_project = self.is_ansible_project, True
        try:
            yield
        finally:
            self.is_ansible_project = before

    def take_new(self) -> list[Problem]:
        """Return the warnings that have not been returned before."""
        with self._lock:
            new = [problem for problem, was_shown in self._was_shown.items() if not was_shown]
            self._was_shown.update(dict.fromkeys(new, True))
        return new


NOTICES = _Notices()
