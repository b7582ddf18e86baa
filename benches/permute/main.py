"""Times th_tensor_copy. Each figure is the best of interleaved runs, as a share of the speed of a
peer: above 1, thalloc is faster. memcpy moves the target's bytes."""

import argparse
import ctypes
import importlib
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import cases
import numpy as np
from cases import Array, Case

CODES = {"uint8": 0, "int16": 2, "float32": 5, "float64": 6, "float16": 7, "complex128": 16}
CODES[cases.BFLOAT16] = 9
Work = Callable[[], object]


class Library:
    def __init__(self, path: str) -> None:
        self.calls = ctypes.CDLL(path)
        self.calls.th_last_error.restype = ctypes.c_char_p

    def check(self, status: int) -> None:
        if status != 0:
            sys.exit(self.calls.th_last_error().decode())

    def make(self, name: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self.check(getattr(self.calls, name)(*arguments, ctypes.byref(handle)))
        return handle

    def borrow(self, view: Array) -> ctypes.c_void_p:
        flipped = [dim for dim, stride in enumerate(view.strides) if stride < 0]
        view, per_dim = np.flip(view, tuple(flipped)), ctypes.c_int64 * view.ndim
        code, data = CODES[view.dtype.name], ctypes.c_void_p(view.ctypes.data)
        shape = per_dim(*view.shape), per_dim(*(stride // view.itemsize for stride in view.strides))
        tensor = self.make("th_tensor_borrow", code, data, view.ndim, *shape, 0, 0)
        for dim in flipped:
            tensor = self.make("th_tensor_flip", tensor, dim)
        return tensor

    def copier(self, case: Case) -> Work:
        work = partial(self.calls.th_tensor_copy, *map(self.borrow, case[1:]))
        self.check(work())
        sample = np.unravel_index(np.arange(0, case.target.size, 997), case.target.shape)
        expected = case.source[sample].astype(case.target.dtype)
        if not has_bfloat16(case) and not np.array_equal(case.target[sample], expected):
            sys.exit(f"{case.name}: wrong elements")
        return work


def has_bfloat16(case: Case) -> bool:
    return cases.BFLOAT16 in (case.target.dtype.name, case.source.dtype.name)


def peer(name: str, case: Case) -> Work | None:
    if name == "memcpy":
        addresses = cases.TARGET.ctypes.data, cases.SOURCE.ctypes.data
        return partial(ctypes.memmove, *addresses, case.target.nbytes)
    if name == "numpy" and not has_bfloat16(case):
        return partial(np.copyto, case.target, case.source, "unsafe")
    if name == "torch" and min(case.source.strides) >= 0 and case.source.flags.writeable:
        torch = importlib.import_module("torch")
        torch.set_num_threads(1)
        sides = [torch.from_numpy(side) for side in case[1:]]
        sides = [s.view(torch.bfloat16) if s.dtype == torch.uint16 else s for s in sides]
        return partial(torch.Tensor.copy_, *sides)
    return None


def seconds(work: Work, repeats: int) -> float:
    if repeats > 1:
        work()  # The last contender may have left the caches otherwise.
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def run_group(library: Library, group: Iterable[Case], options: argparse.Namespace) -> None:
    ratios: dict[str, list[float]] = {name: [] for name in options.peers}
    for case in group:
        ours, repeats = library.copier(case), max(1, (40 << 20) // (case.target.nbytes + 100_000))
        peers = {name: ours if name == "one-thread" else peer(name, case) for name in ratios}
        best: dict[str, float] = {}
        for _ in range(options.runs):
            for name, work in {"thalloc": ours, **peers}.items():
                threads = options.threads if name == "thalloc" else 1
                if options.threads > 1:
                    library.check(library.calls.th_option_set(b"threads", b"%d" % threads))
                if work:
                    best[name] = min(best.get(name, np.inf), seconds(work, repeats))
        time_taken = best.pop("thalloc")
        for name, other in best.items():
            ratios[name].append(other / time_taken)
        shown = "".join(f"  {name} {other / time_taken:5.2f}" for name, other in best.items())
        print(f"{case.name:48}{time_taken * 1e6:10.1f} us{shown}", flush=True)
    for name, values in ratios.items():
        if values:
            mean = statistics.geometric_mean(values)
            print(f"{name}: geometric mean {mean:.2f}, worst {min(values):.2f}")


def main() -> None:
    groups: dict[str, Callable[[], Iterable[Case]]] = {
        "odd": lambda: cases.odd_permutations(30, options.elements, options.seed, options.dtype),
        "transposes": cases.transposes,
        "conversions": cases.conversions,
        "images": cases.images,
        "others": cases.others,
    }
    peers = "memcpy,numpy" + (",torch" if importlib.util.find_spec("torch") else "")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups), metavar="GROUP",
                        help=f"{', '.join(groups)}, or a file. {cases.listed.__doc__}")
    parser.add_argument("--library", required=True)
    parser.add_argument("--peers", default=peers, type=lambda text: text.split(","),
                        help="any of memcpy, numpy, torch and one-thread, with commas")
    parser.add_argument("--threads", type=int, default=1, help="for thalloc")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--elements", type=int, default=50_000_000, help="in each odd permutation")
    parser.add_argument("--seed", type=int, default=2, help="of the odd permutations")
    parser.add_argument("--dtype", default="float32", choices=CODES, help="of the odd permutations")
    options = parser.parse_args()
    for name in options.groups:
        if name not in groups and not Path(name).is_file():
            parser.error(f"{name} is neither a group nor a file")
    library = Library(options.library)
    cases.fill_buffers()
    for name in options.groups:
        print(f"== {name}")
        run_group(library, groups[name]() if name in groups else cases.listed(Path(name)), options)


if __name__ == "__main__":
    main()
