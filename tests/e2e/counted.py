"""The real command line, which also lists each round trip's calls in the file `trips.jsonl`."""

import json
import subprocess
import sys

from provision.cli.main import main
from provision.transport.client import Agent


def round_trips(project, command, *arguments, **options):
    argv = [sys.executable, __file__, *project.argv(command, arguments, **options)[1:]]
    subprocess.run(argv, cwd=project.folder, env=project.env, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return [json.loads(line) for line in (project.folder / "trips.jsonl").read_text().splitlines()]


if __name__ == "__main__":
    batch = Agent.batch

    def listed(agent, calls, *rest, **options):
        log.write(json.dumps([{"op": each.op, **each.args} for each in calls]).encode() + b"\n")
        return batch(agent, calls, *rest, **options)

    Agent.batch = listed
    with open("trips.jsonl", "wb") as log:  # a text file is not safe for threads
        sys.exit(main())
