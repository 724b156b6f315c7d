"""The interface that the local channel and both SSH channels share."""

from typing import Protocol


class Channel(Protocol):
    """The standard streams of a command that runs on a host."""

    def send(self, data: bytes) -> None:
        """Write to the command's standard input."""

    def receive(self) -> bytes:
        """Wait for some of the command's standard output. An empty result means that it has ended."""

    def end_input(self) -> None:
        """Close the command's standard input."""

    def errors(self) -> str:
        """Return the command's standard error, without waiting for more."""

    def close(self) -> None:
        """Close the connection, and free what it holds."""
