"""copies.py numpy|torch WORKLOAD|--version: the copies of workloads/tensors.c, on one thread.

Prints what the C program does: name, nanoseconds per copy, peak MiB.
"""

import importlib
import resource
import sys
import time
from typing import Any, NamedTuple


class Copy(NamedTuple):
    source_type: str
    shape: tuple[int, ...]
    order: tuple[int, ...]
    target_type: str
    steps: int


COPIES = {
    "copy": Copy("float32", (2048, 2048), (0, 1), "float32", 40),
    "transpose": Copy("float32", (2048, 2048), (1, 0), "float32", 40),
    "image": Copy("uint8", (480, 640, 3), (2, 0, 1), "float32", 300),
    "permute": Copy("float32", (64, 112, 112), (1, 2, 0), "float32", 200),
    "to_half": Copy("float32", (512, 512), (0, 1), "float16", 500),
    "from_half": Copy("float16", (512, 512), (0, 1), "float32", 500),
}


def filled(library: Any, dtype: str, shape: tuple[int, ...]) -> Any:
    """An array whose bytes are all 0x3c, as in the C workloads."""
    array = library.empty(shape, dtype=getattr(library, dtype))
    array.view(library.uint8)[...] = 0x3C
    return array


def nanoseconds_per_copy(library: Any, copy: Copy) -> float:
    source = filled(library, copy.source_type, copy.shape)
    target = filled(library, copy.target_type, tuple(copy.shape[d] for d in copy.order))
    if library.__name__ == "torch":
        library.set_num_threads(1)
        source, run = source.permute(copy.order), library.Tensor.copy_
    else:
        source, run = source.transpose(copy.order), library.copyto
    run(target, source)  # The first call pays for lazy start-up.
    start = time.perf_counter_ns()
    for _ in range(copy.steps):
        run(target, source)
    return (time.perf_counter_ns() - start) / copy.steps


def main() -> None:
    module, workload = sys.argv[1:]
    library = importlib.import_module(module)
    if workload == "--version":
        print(module, library.__version__)
        return
    nanoseconds = nanoseconds_per_copy(library, COPIES[workload])
    print(workload, nanoseconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)


if __name__ == "__main__":
    main()
