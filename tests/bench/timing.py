"""Wall time and memory of commands, and the rows that show them."""

import os
import statistics
import subprocess
import tempfile
import time
from typing import NamedTuple

RUNS = 9
ENOUGH_SECONDS = 20
# The aims that this run has missed, for its last lines.
MISSED = []


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def timed(project, *commands, expect=0, env=None):
    """Start the commands all at once, and wait until the last has ended."""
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


def medians(runners, enough_seconds=ENOUGH_SECONDS):
    """Return each runner's median time and highest memory. They take turns, so a slow minute hits them all alike."""
    runs = {name: [] for name in runners}
    for _ in range(RUNS):
        for name, runner in runners.items():
            if sum(run.seconds for run in runs[name]) < enough_seconds:
                runs[name].append(runner())

    results = {}
    for name, own_runs in runs.items():
        seconds = statistics.median(run.seconds for run in own_runs)
        results[name] = Run(seconds, max(run.megabytes for run in own_runs), own_runs[-1].output)
    return results


def median(runner):
    return medians({"only": runner})["only"].seconds


def row(label, runs):
    cells = [f"{name} {run.seconds:.2f} s" for name, run in runs.items()]
    print(f"{label}: {', '.join(cells)}", flush=True)


def _aim(what, value, limit, holds):
    print(f"  {'holds ' if holds else 'MISSED'}  {what}: {value:.2f}, against {limit}", flush=True)
    if not holds:
        MISSED.append(what)


def at_most(what, value, limit):
    _aim(what, value, f"at most {limit}", value <= limit)


def at_least(what, value, limit):
    _aim(what, value, f"at least {limit}", value >= limit)
