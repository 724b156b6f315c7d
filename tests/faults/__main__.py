"""scripts/faults: many trials, on several hosts at once."""

import argparse
import queue
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.faults.trials import Bench, draw
from tests.sandbox import Sandbox


def main():
    parser = argparse.ArgumentParser(prog="scripts/faults")
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--hosts", type=int, default=2)
    parser.add_argument("--only", type=int, nargs="+", help="just these trials, by number")
    arguments = parser.parse_args()
    folder, idle = Path(tempfile.mkdtemp(prefix="provision-faults-")), queue.SimpleQueue()
    sandboxes = [Sandbox(folder / f"sandbox-{index}") for index in range(arguments.hosts)]
    benches = [Bench(sandbox, sandbox.directory, "box") for sandbox in sandboxes]

    def attempt(numbered):
        bench = idle.get()
        try:
            outcome, converged = f"exit {bench.run(numbered[1], expected)}, then converged", True
        except AssertionError as error:
            outcome, converged = f"FAILED in {bench.folder}/box-{bench.count}: {error}", False
        finally:
            idle.put(bench)
        print(f"{numbered[0]:3} {numbered[1]}: {outcome}", flush=True)
        return converged

    try:
        operations, expected = benches[0].undisturbed()
        print(f"{len(operations)} operations of {len({kind for kind, _ in operations})} kinds", flush=True)
        for bench in benches:
            idle.put(bench)
        trials = list(enumerate(draw(operations, arguments.trials, arguments.seed)))
        with ThreadPoolExecutor(arguments.hosts) as pool:
            results = list(
                pool.map(attempt, [each for each in trials if not arguments.only or each[0] in arguments.only])
            )
    finally:
        for sandbox in sandboxes:
            sandbox.down()
    print(f"{sum(results)} of {len(results)} converged; the logs are in {folder}")
    return not all(results)


sys.exit(main())
