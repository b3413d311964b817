"""Times a whole process and reads its peak memory."""

import subprocess
import sys
from dataclasses import dataclass

from benchmarks.harness import REPO

# A child's peak starts at its parent's size, so the measuring parent must be a small process.
_MEASURE = (
    "import resource, subprocess, sys, time\n"
    "start = time.perf_counter()\n"
    "subprocess.run(sys.argv[1:], check=True)\n"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass(frozen=True, order=True)
class Usage:
    seconds: float
    megabytes: float
    printed: list[str]


def run_python(*arguments: object) -> Usage:
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=REPO, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    *printed, last = result.stdout.splitlines()
    seconds, kilobytes = map(float, last.split())
    return Usage(seconds, kilobytes / 1024, printed)


def race_processes(*commands: list[object], rounds: int = 7) -> list[Usage]:
    """Each command's quickest run."""
    runs = [[run_python(*command) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*runs, strict=True)]
