"""A peer that needs an older Python, run by a script in an environment of its own.

The script takes a folder and its settings as JSON. It reads FOLDER/operands.npz, writes
FOLDER/results.npz and a line of output, and then answers each line of input with one pass.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


class Served:
    def __init__(self, python: str, script: str, settings: Any, operands: dict[str, Any]) -> None:
        self._script = script
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/operands.npz", **operands)
            command = [
                python,
                "-I",
                str(Path(__file__).with_name(script)),
                folder,
                json.dumps(settings),
            ]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
            )
            self._wait()
            self.results = dict(np.load(f"{folder}/results.npz"))

    def run(self, passes: str = "") -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{passes}\n".encode())
        self._wait()

    def _wait(self) -> None:
        assert self.process.stdout
        if not self.process.stdout.readline():
            sys.exit(f"{self._script} failed")
