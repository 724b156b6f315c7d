"""A call to one of the agent's functions. Its arguments and its result are checked against that function's types."""

from collections.abc import Callable, Iterable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Result = TypeVar("Result", covariant=True)


class Call(Generic[Result]):
    """A function of `provision.remote` with its arguments, as in `Call(remote.files.describe, path="/etc/hosts")`.

    Arguments are given by name. They and the result travel as JSON. Equal calls give the same result, which is what
    lets the engine read each thing once.
    """

    def __init__(self, function: Callable[P, Result], /, *by_position: P.args, **args: P.kwargs) -> None:
        if by_position:
            raise TypeError(f"the arguments of {function.__name__} must be given by name")
        self.module = function.__module__.rpartition(".")[2]
        self.op = function.__name__
        self.args: dict[str, Any] = args
        self.account: str | None = None  # with none, it runs as the agent does: as root, where sudo works
        self.sends_events = False
        self.stream: Iterable[bytes] | None = None

    @staticmethod
    def with_events(function: Callable[Concatenate[Any, P], T], /, *by_position: P.args, **args: P.kwargs) -> "Call[T]":
        """Return a call to a function that sends events while it runs. The agent supplies its first argument."""
        untyped: Callable[..., T] = function
        call = Call(untyped, *by_position, **args)
        call.sends_events = True
        return call

    @staticmethod
    def with_stream(
        function: Callable[Concatenate[Iterable[bytes], P], T],
        stream: Iterable[bytes],
        /,
        *by_position: P.args,
        **args: P.kwargs,
    ) -> "Call[T]":
        """Return a call to a function whose first argument is these chunks. It must be alone in its batch."""
        untyped: Callable[..., T] = function
        call = Call(untyped, *by_position, **args)
        call.stream = stream
        return call

    def as_account(self, account: str | None) -> Self:
        call = object.__new__(type(self))  # `copy.copy` takes several times as long, and this is done for every read
        vars(call).update(vars(self))
        call.account = account
        return call

    def as_json(self) -> dict[str, Any]:
        return {
            "module": self.module,
            "op": self.op,
            "args": self.args,
            "account": self.account,
            "sends_events": self.sends_events,
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and vars(self) == vars(other)

    def __hash__(self) -> int:
        # Most calls are told apart by their path, which is much quicker to hash than all the arguments.
        identity = self.args.get("path") or repr(sorted(self.args.items()))
        return hash((self.op, self.account, identity))

    def __repr__(self) -> str:
        return f"Call({self.module}.{self.op}, {self.args!r}, account={self.account!r})"
