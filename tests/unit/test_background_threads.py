"""A background thread that starts another just as the program ends can crash Python, after a run that went well."""

import queue
import threading
from types import SimpleNamespace

from provision.model.settings import Login
from provision.remote.wire import BOOTSTRAP_READY
from provision.transport.client import Agent
from provision.transport.ssh.agent_forwarding import AgentForwarding

HELLO = b'{"hello": {"login": "ann", "root": true, "python": "python3", "folder": "/home/ann"}}\n'
HEARTBEAT = b'{"beat": true}\n'
PATIENCE_SECONDS = 10


class PlayedChannel:
    """A channel whose far end is the test."""

    def __init__(self):
        self.incoming = queue.SimpleQueue()
        self.sent = queue.SimpleQueue()
        self.incoming.put(BOOTSTRAP_READY + b"\n" + HELLO)

    def send(self, data):
        self.sent.put(data)

    def receive(self):
        return self.incoming.get()

    def close(self):
        self.incoming.put(b"")


def record_threads_in_place_of_starting_them(monkeypatch):
    threads = []
    monkeypatch.setattr(threading.Thread, "start", lambda thread: threads.append(thread))
    return threads


def test_heartbeats_are_answered_without_starting_a_thread(monkeypatch):
    channel = PlayedChannel()
    agent = Agent(channel, Login("box", "box"))
    channel.sent.get()  # the agent's code
    new_threads = record_threads_in_place_of_starting_them(monkeypatch)

    for _ in range(3):
        channel.incoming.put(HEARTBEAT)
        assert channel.sent.get(timeout=PATIENCE_SECONDS) == b"\n"
    agent.close()
    assert new_threads == []


def test_an_agents_threads_end_with_its_channel():
    threads_before = set(threading.enumerate())
    agent = Agent(PlayedChannel(), Login("box", "box"))
    its_threads = set(threading.enumerate()) - threads_before
    assert its_threads

    agent.close()
    for thread in its_threads:
        thread.join(PATIENCE_SECONDS)
        assert not thread.is_alive()


def test_closed_agent_forwarding_starts_no_thread(monkeypatch):
    handlers = []
    forwarding = AgentForwarding(SimpleNamespace(request_forward_agent=handlers.append), "agent.sock")
    (on_connection,) = handlers
    new_threads = record_threads_in_place_of_starting_them(monkeypatch)

    on_connection(object())
    assert len(new_threads) == 1
    forwarding.close()
    on_connection(object())
    assert len(new_threads) == 1
