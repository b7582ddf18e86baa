"""What the tests of the tool share."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

TOOL, PROGRAMS = Path(sys.argv[1]), Path(sys.argv[2])
JOB, FAULTS = PROGRAMS / "job", PROGRAMS / "faults"
ROOT = Path(__file__).resolve().parents[3]
MIB = 1 << 20


class Skip(Exception):
    pass


def run(*command: str | bytes | Path, status: int = 0, **options: str) -> subprocess.CompletedProcess[str]:
    """Each keyword sets a THALLOC_ variable."""
    variables = os.environ | {f"THALLOC_{name.upper()}": value for name, value in options.items()}
    done = subprocess.run(command, env=variables, capture_output=True, errors="replace", timeout=120, check=False)
    assert done.returncode == status, f"status {done.returncode}: {done.stderr}"
    return done


def record(*arguments: str | bytes, status: int = 0) -> dict[str, Any]:
    """Records a job to the file "trace". Returns the heap's statistics at exit, if it got there."""
    printed = run(JOB, *arguments, status=status, trace="trace", stats="json").stderr
    return dict(json.loads(printed.splitlines()[-1])["sources"][0]) if printed else {}


def summary(trace: str | Path = "trace") -> dict[str, Any]:
    done = run(TOOL, "report", "--json", trace)
    assert done.stderr == "", done.stderr
    return dict(json.loads(done.stdout))


def bytes_by_function(breakdown: dict[str, Any]) -> dict[str, int]:
    return {site["name"].split()[0]: site["bytes"] for site in breakdown["sites"]}


def contains(text: str, *parts: str) -> None:
    """Asserts that the parts come in this order."""
    rest = text
    for part in parts:
        assert part in rest, f"{part!r} is missing from:\n{text}"
        rest = rest.split(part, 1)[1]
