"""Checks the cards' limits. The first argument is the compute mode or "", and the rest are CARD=WATTS."""

import subprocess
import sys
import time
from typing import List

FIELDS = "index,compute_mode,power.limit,power.min_limit,power.max_limit"
QUERY = ["nvidia-smi", "--query-gpu=" + FIELDS, "--format=csv,noheader,nounits"]
UNIT = "provision-gpu-settings.service"
SECONDS_FOR_THE_UNIT = 60


def wait_for_unit() -> None:
    """Just after a boot, the unit that sets the limits may still be waiting for its turn."""
    deadline = time.monotonic() + SECONDS_FOR_THE_UNIT
    while time.monotonic() < deadline:
        if UNIT.encode() not in subprocess.run(["systemctl", "list-jobs"], stdout=subprocess.PIPE).stdout:
            return
        time.sleep(1)


def faults(wanted_mode: str, limits: List[str]) -> List[str]:
    watts_by_card = dict(limit.split("=") for limit in limits)
    found = []
    for line in subprocess.check_output(QUERY).decode().splitlines():
        index, mode, limit, lowest, highest = [field.strip() for field in line.split(",")]
        watts = watts_by_card.pop(index, watts_by_card.get("all"))
        if watts and limit.partition(".")[0] != watts:
            message = "GPU {} has a power limit of {} W, not {} (it allows {} to {})"
            found.append(message.format(index, limit, watts, lowest, highest))
        if wanted_mode and mode.lower() != wanted_mode:
            found.append("GPU {} is in the compute mode {}, not {}".format(index, mode, wanted_mode))
    return found + ["there is no GPU " + index for index in watts_by_card if index != "all"]


def main() -> None:
    wait_for_unit()
    found = faults(sys.argv[1], sys.argv[2:])
    for fault in found:
        print("failed: {}; see `systemctl status {}`".format(fault, UNIT))
    if not found:
        print("ok: the cards have their power limits and compute mode")


main()
