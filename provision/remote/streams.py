"""Bytes that follow a request, such as the contents of files. They travel in chunks, as they are.

Each chunk comes after a frame with the request's `id` and the `chunk`'s size. An empty chunk ends the stream.
"""

import json
import queue
from typing import Iterable, Iterator

from provision.remote.wire import Failure

_CHUNKS_IN_MEMORY = 8


def chunk_frame(request_id: int, chunk: bytes) -> bytes:
    """Return a chunk as it is sent: the frame that announces it, and then its bytes."""
    return json.dumps({"id": request_id, "chunk": len(chunk)}).encode() + b"\n" + chunk


class Incoming:
    """The chunks of one stream, on their way from the thread that reads the agent's input to the one that uses them."""

    def __init__(self) -> None:
        self._chunks = queue.Queue(_CHUNKS_IN_MEMORY)  # type: queue.Queue[bytes]
        self._has_ended = False

    def add(self, chunk: bytes) -> None:
        """Add a chunk. This waits while too many are unused, which makes the sender wait too."""
        self._chunks.put(chunk)

    def __iter__(self) -> Iterator[bytes]:
        while not self._has_ended:
            chunk = self._chunks.get()
            if chunk:
                yield chunk
            else:
                self._has_ended = True

    def discard_the_rest(self) -> None:
        for _ in self:
            pass


class Reader:
    """Cuts a stream into the pieces that it was made of, whatever the size of its chunks."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._unread = memoryview(b"")

    def blocks(self, size: int) -> Iterator[memoryview]:
        """Yield the next `size` bytes, in one or more blocks."""
        while size > 0:
            if not self._unread:
                self._unread = memoryview(next(self._chunks, b""))
            if not self._unread:
                raise Failure("the controller stopped sending in the middle of a file")
            block, self._unread = self._unread[:size], self._unread[size:]
            size -= len(block)
            yield block
