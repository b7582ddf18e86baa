"""The layouts that are timed, as NumPy views of two buffers that all cases share."""

import math
import mmap
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
BUFFER_BYTES = 256 << 20
HUGE_PAGE = 2 << 20
# NumPy has no bfloat16, so this type stands for it.
BFLOAT16 = "uint16"


class Case(NamedTuple):
    name: str
    target: Array
    source: Array


def huge_buffer() -> Array:
    pages = mmap.mmap(-1, BUFFER_BYTES + HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    pages.madvise(mmap.MADV_HUGEPAGE)
    whole = np.frombuffer(pages, np.uint8)
    aligned: Array = whole[-whole.ctypes.data % HUGE_PAGE :]
    return aligned[:BUFFER_BYTES]


SOURCE, TARGET = huge_buffer(), huge_buffer()


def fill_buffers() -> None:
    """Bytes that make ordinary numbers of every type, with a period that no stride has."""
    period = np.random.default_rng(1).integers(0x30, 0x40, 1_000_003, np.uint8)
    for first in range(0, BUFFER_BYTES, len(period)):
        SOURCE[first : first + len(period)] = period[: BUFFER_BYTES - first]
    TARGET[:] = 0


def array(buffer: Array, shape: Sequence[int], dtype: Any) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > BUFFER_BYTES:
        raise ValueError(f"the shape {shape} takes more than {BUFFER_BYTES} bytes")
    return np.ndarray(tuple(shape), dtype, buffer)


def packing(name: str, source: Array, dtype: str | None = None) -> Case:
    return Case(name, array(TARGET, source.shape, dtype or source.dtype), source)


def permutation(shape: Sequence[int], order: Sequence[int], dtype: str = "float32") -> Case:
    name = f"{dtype} {'x'.join(map(str, shape))} as {''.join(map(str, order))}"
    return packing(name, array(SOURCE, shape, dtype).transpose(order))


def listed(path: Path) -> Iterator[Case]:
    """Each line is a rank, a permutation and the sizes, both with the fastest dimension first."""
    for line in filter(str.strip, path.read_text("utf-8-sig").splitlines()):
        rank, *numbers = map(int, line.split())
        order, sizes = numbers[:rank], numbers[rank:]
        yield permutation(sizes[::-1], [rank - 1 - axis for axis in reversed(order)])


def odd_permutations(count: int, elements: int, seed: int, dtype: str) -> Iterator[Case]:
    chance = random.Random(seed)
    for index in range(count):
        axes = list(range(2 + index % 5))
        shape, order = [0], axes
        while order == axes or not 0.8 < math.prod(shape) / elements < 1.2:
            shares = [0.1 + chance.random() for _ in axes]
            shape = [max(3, int(elements ** (share / sum(shares))) | 1) for share in shares]
            order = chance.sample(axes, len(axes))
        yield permutation(shape, order, dtype)


def transposes() -> Iterator[Case]:
    for dtype in "uint8", "int16", "float32", "float64", "complex128":
        yield permutation((2048, 2048), (1, 0), dtype)


def conversions() -> Iterator[Case]:
    for count in 1 << 14, 1 << 18, 1 << 24:
        for name, narrow in ("half", "float16"), ("bfloat16", BFLOAT16):
            yield packing(f"{count} to {name}", array(SOURCE, [count], "float32"), narrow)
            yield packing(f"{count} from {name}", array(SOURCE, [count], narrow), "float32")


def images() -> Iterator[Case]:
    for height, width in (224, 224), (480, 640), (1080, 1920):
        image = array(SOURCE, (height, width, 3), "uint8")
        views = {"plain": image, "mirrored": image[:, ::-1], "BGR": image[..., ::-1]}
        for name, view in {**views, "mirrored BGR": image[:, ::-1, ::-1]}.items():
            yield packing(f"{width}x{height} {name} to planes", view.transpose(2, 0, 1), "float32")


def others() -> Iterator[Case]:
    matrix, image = array(SOURCE, (1000, 1000), "float32"), array(SOURCE, (480, 640, 3), "uint8")
    yield packing("contiguous", matrix)
    yield packing("narrowed", matrix[:, 3:900])
    yield packing("five columns", matrix[:, 3:8])
    yield packing("every other", matrix[::2, ::2])
    yield packing("every seventh", matrix[:, ::7])
    yield packing("reversed", matrix[::-1, ::-1])
    yield packing("rotated", matrix[::-1].T)
    yield packing("a row, broadcast", np.broadcast_to(matrix[0], matrix.shape))
    yield packing("a column, broadcast", np.broadcast_to(matrix[:, :1], matrix.shape))
    yield packing("to doubles, transposed", matrix.T, "float64")
    yield packing("pixels mirrored", image[:, ::-1])
    yield packing("pixels to BGR", image[..., ::-1])
    yield packing("one channel", image[..., 1])
    planes = array(SOURCE, (3, 480, 640), "float32")
    yield packing("planes to pixels", planes.transpose(1, 2, 0), "uint8")
    yield Case("into one channel", array(TARGET, image.shape, "uint8")[..., 1], image[..., 0])
    yield Case("into every other", array(TARGET, (1000, 2000), "float32")[:, ::2], matrix)
    yield permutation((8, 128, 12, 64), (0, 2, 1, 3))
    yield permutation((8, 128, 12, 64), (0, 2, 3, 1), "float16")
    yield permutation((64, 64, 3, 3), (2, 3, 1, 0))
    yield permutation((2,) * 10, range(9, -1, -1))
