"""Wall time and memory of commands, and the rows that show them."""

import os
import statistics
import subprocess
import tempfile
import time
from typing import NamedTuple

RUNS, ENOUGH_SECONDS = 7, 20


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def timed(project, *commands, expect=0, env=None):
    """All at once, until the last has ended."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        running = [subprocess.Popen(x, cwd=project.folder, env=project.env | (env or {}), **streams) for x in commands]
        ended = [os.wait4(process.pid, 0) for process in running]
        seconds = time.perf_counter() - start
        output.seek(0)
        said = output.read()
    for process, (_, status, _) in zip(running, ended, strict=True):
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == expect, said[-3000:]
    return Run(seconds, max(usage.ru_maxrss for *_, usage in ended) * 1024 / 1e6, said)


def median(run):
    """Of several runs, or fewer once they have taken long enough."""
    times = []
    while len(times) < RUNS and sum(times) < ENOUGH_SECONDS:
        times.append(run().seconds)
    return statistics.median(times)


def row(label, seconds):
    """Each with its ratio to provision's."""
    cells = [f"{name} {value:.2f} s ({value / seconds['provision']:.2f}x)" for name, value in seconds.items()]
    print(f"{label}: {', '.join(cells)}", flush=True)
