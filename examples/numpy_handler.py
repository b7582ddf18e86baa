"""Puts the data of NumPy's arrays on thalloc's heap."""

import ctypes
import importlib
from ctypes import c_size_t, c_void_p, py_object

import numpy

th = ctypes.CDLL("libthalloc.so.0")
th.th_numpy_handler.restype = c_void_p
th.th_heap_bytes.restype = c_size_t

python = ctypes.PyDLL(None)
python.PyCapsule_New.restype = py_object
python.PyCapsule_GetPointer.restype = ctypes.POINTER(c_void_p)

CAPSULE_NAME = b"mem_handler"  # the capsule keeps a pointer to it
SET_HANDLER = 304  # the place of PyDataMem_SetHandler in NumPy's C API


def set_handler(capsule: object) -> object:
    """Sets the handler for this thread's new arrays, and returns the one before."""
    core = "numpy.core" if numpy.__version__.startswith("1.") else "numpy._core"
    api = importlib.import_module(f"{core}._multiarray_umath")._ARRAY_API
    table = python.PyCapsule_GetPointer(py_object(api), None)
    return ctypes.PYFUNCTYPE(py_object, py_object)(table[SET_HANDLER])(capsule)


def use_thalloc() -> object:
    return set_handler(python.PyCapsule_New(c_void_p(th.th_numpy_handler()), CAPSULE_NAME, None))


def main() -> None:
    previous = use_thalloc()
    array = numpy.ones(1_000_000)
    set_handler(previous)
    print("megabytes in use:", th.th_heap_bytes() // 1_000_000)
    del array  # an array remembers its handler
    print("bytes in use:", th.th_heap_bytes())


if __name__ == "__main__":
    main()
