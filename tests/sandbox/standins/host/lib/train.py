"""The job behind the `busy` fault: it holds the first GPU open."""

import signal

with open("/dev/nvidia0"):
    signal.pause()
