"""What the user has allowed a run to do."""

import threading
import time
from dataclasses import dataclass, field


class HeldBack(Exception):
    """The work on a host stops here for now, and the host is sound."""


@dataclass(frozen=True)
class Consent:
    approved: bool = False  # by --yes, or on a terminal
    force: bool = False
    wait: bool = False
    reboot: bool = True
    began: float = field(default_factory=time.time)  # tells this run from others in the hosts' records
    stop: threading.Event = field(default_factory=threading.Event)  # set by Ctrl-C
