"""Checks the tool on PyTorch memory snapshots that are made here: snapshots.py TOOL FOLDER."""

import html
import json
import lzma
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

TOOL, FOLDER = sys.argv[1], Path(sys.argv[2])
MIB = 1 << 20
NATIVE = {"filename": "??", "name": "at::native::empty_cuda", "line": 0}
LAYER = {"filename": "C:\\venv\\Lib\\site-packages\\torch\\nn\\linear.py", "name": "forward", "line": 9}


def entry(action: str, address: int, mib: int, stream: int = 0, line: int = 1) -> dict[str, Any]:
    own = {"filename": "C:\\work\\model.py", "name": "step<b>", "line": line}
    fields = {"addr": address * MIB, "size": mib * MIB, "stream": stream}
    return {"action": action, **fields, "frames": [NATIVE, LAYER, own], "pool_id": (0, 0)}


def snapshot(second_stream: int = 0) -> dict[str, Any]:
    """Blocks of 10 and 20 MiB predate the trace. At the peak, those and one of 30 MiB are live."""
    trace = [
        entry("segment_alloc", 200, 500),
        entry("alloc", 200, 30, line=42),
        entry("free_requested", 200, 30),
        entry("free_completed", 200, 30),
        entry("free_completed", 110, 20),
        entry("alloc", 200, 30, second_stream),
        entry("free_completed", 200, 30, second_stream),
        entry("segment_free", 200, 500),
        {"action": "oom", "size": 1 << 40, "stream": 0, "device_free": 5, "frames": []},
    ]
    for index, event in enumerate(trace):
        event["time_us"] = 1_700_000_000_000_000 + 1000 * index
    blocks = [
        {"size": 10 * MIB, "requested_size": 10 * MIB, "state": "active_allocated", "frames": []},
        {"size": 90 * MIB, "requested_size": 20 * MIB, "state": "inactive", "frames": []},
    ]
    segment = {"device": 1, "address": 100 * MIB, "total_size": 100 * MIB, "blocks": blocks}
    return {"segments": [segment], "device_traces": [[], trace], "allocator_settings": {"x": 0.5}}


def run(data: bytes, *arguments: str) -> subprocess.CompletedProcess[str]:
    (FOLDER / "snapshot").write_bytes(data)
    command = [TOOL, *arguments, str(FOLDER / "snapshot")]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def replay(data: bytes) -> Any:
    return json.loads(run(data, "replay", "--device", "--json").stdout)


def replay_counts_what_predates_the_trace() -> None:
    report = replay(pickle.dumps(snapshot()))
    assert (report["peak_requested"], report["allocations"]) == (60 * MIB, 4), report
    assert report["pytorch_reserved"] == 600 * MIB, report
    calls = report["calls"].values()
    assert sum(kind["count"] for kind in calls) == report["driver_calls"]
    assert sum(kind["microseconds"] or 0 for kind in calls) == report["driver_microseconds"] > 0


def every_protocol_and_xz_read_alike() -> None:
    files = [pickle.dumps(snapshot(), protocol) for protocol in (2, 3, 4, 5)]
    assert all(replay(data) == replay(files[0]) for data in [*files, lzma.compress(files[2])])


def streams_keep_their_own_blocks() -> None:
    one, two = (replay(pickle.dumps(snapshot(stream))) for stream in (0, 0x7F00_0000_0000))
    assert two["peak_reserved"] == one["peak_reserved"] + 30 * MIB, (one, two)


def report_names_the_users_line() -> None:
    page = FOLDER / "page.html"
    text = run(pickle.dumps(snapshot()), "report", "--output", str(page)).stdout
    assert "model.py:42" in text and "CUDA device 1" in text and "empty_cuda" not in text, text
    assert "step<b>" in html.unescape(page.read_text()) and "step<b>" not in page.read_text()


def a_minus_one_written_as_unsigned_is_read() -> None:
    odd = snapshot()
    odd["allocator_settings"]["max_split_size"] = 1 << 63
    odd["device_traces"][1][5] |= entry("alloc", 200, 30, line=(1 << 64) - 1)
    for protocol in (2, 4):
        assert replay(pickle.dumps(odd, protocol)) == replay(pickle.dumps(snapshot()))
    assert "model.py:42" in run(pickle.dumps(odd), "report", "--text").stdout


class Hostile:
    def __reduce__(self) -> tuple[Any, ...]:
        return (Path.touch, (FOLDER / "ran",))


def bad_files_are_refused_with_their_cause() -> None:
    good, bomb, circle = pickle.dumps(snapshot()), list[Any](), list[Any]()
    for _ in range(20):
        bomb = [bomb] * 10
    circle.append(circle)
    huge = {"segments": [], "device_traces": [[entry("alloc", 1, 1 << 40)]]}
    for data, cause in [
        (good[:-20], "cut short"),
        (good + good, "more follows"),
        (pickle.dumps(Hostile()), "names code"),
        (pickle.dumps({**snapshot(), "x": bomb}), "unfolds"),
        (pickle.dumps({**snapshot(), "x": circle}), "contains itself"),
        (b"\x80\x04N" + b"\x85" * 100_000 + b".", "nests deeper"),
        (b"\x80\x04N" + b"2\x86" * 100 + b".", "damaged"),
        (pickle.dumps({"weights": 1}), "not a PyTorch memory snapshot"),
        (pickle.dumps(huge), "which no GPU has"),
    ]:
        for command in (["replay", "--device"], ["report", "--text"]):
            result = run(data, *command)
            assert result.returncode == 2 and cause in result.stderr, (cause, result)
    assert not (FOLDER / "ran").exists()
    assert "add --device" in run(good, "replay").stderr


def an_oversized_file_is_refused_unread() -> None:
    with (FOLDER / "large").open("wb") as file:
        file.write(b"\x80\x04")
        file.truncate(1 << 40)
    result = subprocess.run([TOOL, "report", FOLDER / "large"], capture_output=True, check=False)
    assert result.returncode == 2 and b"over 1 GiB" in result.stderr, result


def no_damaged_byte_crashes_it() -> None:
    good = pickle.dumps(snapshot())
    for at in range(2, len(good), 7):
        data = good[:at] + bytes([good[at] ^ (1 << at % 8)]) + good[at + 1 :]
        command = ["replay", "--device"] if at % 2 else ["report", "--json"]
        assert run(data, *command).returncode in (0, 1, 2), at


TESTS: list[Callable[[], None]] = [
    replay_counts_what_predates_the_trace,
    every_protocol_and_xz_read_alike,
    streams_keep_their_own_blocks,
    report_names_the_users_line,
    a_minus_one_written_as_unsigned_is_read,
    bad_files_are_refused_with_their_cause,
    an_oversized_file_is_refused_unread,
    no_damaged_byte_crashes_it,
]
failed = 0
for test in TESTS:
    try:
        test()
    except (AssertionError, ValueError) as error:
        failed += 1
        print(f"FAIL snapshot_{test.__name__}: {error!r}")
print(f"{len(TESTS) - failed} passed, {failed} failed")
sys.exit(failed > 0)
