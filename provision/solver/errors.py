"""The two ways in which solving an env ends without a solution."""

from collections.abc import Collection

from provision.model.errors import Problem


class CannotTell(Exception):
    """The metadata could not be had, so nothing is known about the env. The message says why."""


class Unsolvable(Exception):
    """The env's packages do not go together, or do not go with the host."""

    def __init__(self, problem: Problem, packages: Collection[str] = (), depends_on_python: bool = False) -> None:
        super().__init__(problem.message)
        self.problem = problem
        self.packages = packages  # those that have a part in the conflict
        self.depends_on_python = depends_on_python  # whether another Python may mend it
        self.python = ""  # the one that the env was solved for, once that is known
        self.packages_for_any_python: Collection[str] = ()  # those of the conflicts with every Python that was tried


class Missing(Unsolvable):
    """The indexes have nothing that meets some of the requirements."""
