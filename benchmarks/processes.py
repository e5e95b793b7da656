"""Measuring whole processes. The caller must stay small: a child starts from its parent's peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


def python(*arguments: object, **environment: str) -> Usage:
    """Run Python to its end; return its wall time, its peak resident memory and all that it printed."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        child = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        printed = output.read()
    if child.returncode:
        sys.exit(printed)
    return Usage(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024), printed)


def stagewise(*arguments: object, **environment: str) -> Usage:
    return python("-m", "stagewise.cli", *arguments, **environment)
