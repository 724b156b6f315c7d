"""scripts/faults: many trials, on several hosts at once."""

import argparse
import itertools
import queue
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.faults.trials import INVENTORIES, Bench, draw
from tests.sandbox import Sandbox


def main():
    parser = argparse.ArgumentParser(prog="scripts/faults")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--hosts", type=int, default=2)
    parser.add_argument("--only", type=int, nargs="+", help="just these trials, by number")
    arguments = parser.parse_args()
    folder, idle = Path(tempfile.mkdtemp(prefix="provision-faults-")), queue.SimpleQueue()
    operations, states, results = {}, {}, []
    sandboxes = [Sandbox(folder / f"sandbox-{index}") for index in range(arguments.hosts)]
    benches = [Bench(sandbox, sandbox.directory, "box", operations, states) for sandbox in sandboxes]

    def attempt(group):
        bench = idle.get()
        try:
            for number, trial in group:
                try:
                    statuses = bench.run(trial)
                    outcome = f"exit {', '.join(map(str, statuses))}, then converged"
                except AssertionError as error:
                    statuses, outcome = [], f"FAILED in {bench.project.folder}: {error}"
                results.append(statuses)
                print(f"{number:3} {trial}: {outcome}", flush=True)
        finally:
            idle.put(bench)

    try:
        for change in INVENTORIES:
            benches[0].undisturbed(change)
        for (change, command), found in operations.items():
            print(
                f"{change} {command}: {len(found)} operations of {len({kind for kind, _ in found})} kinds", flush=True
            )
        for bench in benches:
            idle.put(bench)
        numbers, groups = itertools.count(), []
        for group in draw(operations, arguments.trials, arguments.seed):
            numbered = [(next(numbers), trial) for trial in group]
            groups.append([each for each in numbered if not arguments.only or each[0] in arguments.only])
        with ThreadPoolExecutor(arguments.hosts) as pool:
            list(pool.map(attempt, groups))
    finally:
        for sandbox in sandboxes:
            sandbox.down()
    converged, twice = sum(map(bool, results)), sum(len(statuses) == 2 for statuses in results)
    print(f"{converged} of {len(results)} converged and lost no file; {twice} were cut twice. The logs are in {folder}")
    return converged < len(results)


sys.exit(main())
