"""Passes arrays between thalloc and NumPy, or any other DLPack library, with no copy."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_double, c_int, c_size_t, c_void_p, py_object
from typing import Any

th = ctypes.CDLL("libthalloc.so.0")
th.th_last_error.restype = c_char_p
th.th_heap_bytes.restype = c_size_t

python = ctypes.PyDLL(None)
python.PyCapsule_New.restype = py_object
python.PyCapsule_GetPointer.restype = c_void_p

# A capsule keeps a pointer to its name, so these live for ever.
VERSIONED, USED_VERSIONED = b"dltensor_versioned", b"used_dltensor_versioned"
UNVERSIONED, USED_UNVERSIONED = b"dltensor", b"used_dltensor"
TH_ERR_MISMATCH = 6
DLPACK_DEVICES = {0: 1, 1: 3, 2: 13, 3: 2}  # by TH_MEMORY_KIND


def check(status: int) -> None:
    if status != 0:
        raise BufferError(th.th_last_error().decode(errors="replace"))


def from_dlpack(array: Any) -> c_void_p:
    """A th_tensor over a host array's memory. The caller releases it."""
    try:
        capsule = py_object(array.__dlpack__(max_version=(1, 0)))
    except TypeError:  # a producer from before DLPack 1
        capsule = py_object(array.__dlpack__())
    if python.PyCapsule_IsValid(capsule, VERSIONED):
        name, used, take = VERSIONED, USED_VERSIONED, th.th_tensor_from_dlpack
    else:
        name, used, take = UNVERSIONED, USED_UNVERSIONED, th.th_tensor_from_dlpack_unversioned
    tensor = c_void_p()
    status = take(c_void_p(python.PyCapsule_GetPointer(capsule, name)), byref(tensor))
    if status in (0, TH_ERR_MISMATCH):  # otherwise the capsule still owns it
        python.PyCapsule_SetName(capsule, used)
    check(status)
    return tensor


class Producer:
    """DLPack's Python protocol for one call of a consumer."""

    def __init__(self, tensor: c_void_p) -> None:
        self.tensor = tensor
        self.offers: list[tuple[py_object[Any], bytes, Callable[[c_void_p], None], c_void_p]] = []

    def __dlpack_device__(self) -> tuple[int, int]:
        memory: int = th.th_tensor_memory(self.tensor)
        if memory & 0xFF not in DLPACK_DEVICES:
            raise BufferError("the handle is bad, or its memory is on a custom device")
        return DLPACK_DEVICES[memory & 0xFF], memory >> 8

    def __dlpack__(self, max_version: tuple[int, int] | None = None, **options: Any) -> Any:
        if options.get("copy") or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("this producer makes no copies")
        if max_version and max_version[0] >= 1:
            name, give, delete = VERSIONED, th.th_tensor_to_dlpack, th.th_dlpack_delete
        else:
            name, give = UNVERSIONED, th.th_tensor_to_dlpack_unversioned
            delete = th.th_dlpack_delete_unversioned
        managed = c_void_p()
        check(give(self.tensor, byref(managed)))
        capsule = python.PyCapsule_New(managed, name, None)
        self.offers.append((py_object(capsule), name, delete, managed))
        return capsule


def to_dlpack(tensor: c_void_p, consumer: Callable[[Any], Any]) -> Any:
    """What `consumer`, such as numpy.from_dlpack or torch.from_dlpack, makes of a th_tensor."""
    producer = Producer(tensor)
    try:
        return consumer(producer)
    finally:
        # In place of a capsule destructor, which ctypes cannot run while an exception is pending.
        for capsule, name, delete, managed in producer.offers:
            if python.PyCapsule_IsValid(capsule, name):
                delete(managed)


def main() -> None:
    import numpy

    array = numpy.zeros((2, 3), numpy.float32)
    column = from_dlpack(array[:, 1])
    check(th.th_tensor_fill(column, c_double(7)))
    print("filled by thalloc:", array.tolist())

    integers = c_void_p()
    check(th.th_tensor_convert(column, c_int(3), c_int(0), byref(integers)))  # int32, on the host
    result = to_dlpack(integers, numpy.from_dlpack)
    check(th.th_tensor_release(column))
    check(th.th_tensor_release(integers))  # the array keeps the elements alive
    print("made by thalloc:", result.tolist())
    del result
    print("bytes in use:", th.th_heap_bytes())


if __name__ == "__main__":
    main()
