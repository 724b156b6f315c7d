#!/usr/bin/python3 -E
"""Stand-in dmesg: what the simulated kernel logged at boot. Options are ignored."""

import os
import sys

sys.path.insert(0, "/usr/lib/sandbox")
import simulated

if os.geteuid():
    sys.exit("dmesg: read kernel buffer failed: Operation not permitted")
print("[    0.000000] " + simulated.read("/proc/version").strip())
for line in "\n".join(simulated.booted()["log"]).splitlines():
    print("[    4.120731] " + line)
