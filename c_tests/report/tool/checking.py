"""Checking mode, Valgrind and AddressSanitizer, on programs with planted faults."""

import signal

from common import FAULTS, PROGRAMS, contains, run

HIDDEN_BY_A_CACHE = ("twice", "overrun", "stale", "shrunk", "idle")


def checked(fault: str) -> str:
    return run(FAULTS, fault, debug="1").stderr


def test_a_sound_program_gets_one_line() -> None:
    said = checked("none")
    assert said.count("\n") == 1 and said.endswith("0 faults, and 0 bytes leaked in 0 blocks\n"), said


def test_leaks_are_grouped_by_stack_with_bytes_and_shapes() -> None:
    contains(
        checked("leak"),
        *("leak of 10000 bytes in 10 blocks", "leak_blocks", "main"),
        *("leak of 4960 bytes in 5 blocks", "1 tensor of size [30 x 40]", "leak_tensor"),
        "in 15 blocks",
    )


def test_a_double_free_names_its_function() -> None:
    contains(checked("twice"), "double free of a block of 100", "free_twice", "first freed by", "free_twice", "1 fault")


def test_an_overrun_names_its_function_even_if_never_freed() -> None:
    for fault in ("overrun", "kept-overrun"):
        contains(checked(fault), "overrun of a block of 100 bytes", "write_past_the_end", "1 fault")


def test_a_write_after_free_names_its_function() -> None:
    contains(checked("stale"), "write after free", "byte 5", "write_after_free", "1 fault")


def test_a_statically_linked_library_reports_too() -> None:
    contains(run(PROGRAMS / "faults-static", "leak", debug="1").stderr, "leak of 10000 bytes", "leak_blocks")


def test_only_abort_mode_aborts() -> None:
    contains(run(FAULTS, "twice", debug="abort", status=-signal.SIGABRT).stderr, "double free")


def test_a_block_given_to_libc_is_survived_and_explained() -> None:
    contains(checked("libc"), "0 faults", "libc's free or realloc may be misreported")


def test_a_child_leaves_inherited_leaks_to_its_parent() -> None:
    contains(checked("fork"), "and 0 bytes leaked", "and 10000 bytes leaked")


def test_valgrind_sees_through_the_caches() -> None:
    valgrind = ("valgrind", "-q", "--error-exitcode=9", FAULTS)
    run(*valgrind, "none")
    for fault in HIDDEN_BY_A_CACHE:
        contains(run(*valgrind, fault, status=9).stderr, "Invalid")


def test_address_sanitizer_sees_through_the_caches() -> None:
    program = ("env", "ASAN_OPTIONS=detect_leaks=0:symbolize=0", PROGRAMS / "faults-asan")
    run(*program, "none")
    for fault in HIDDEN_BY_A_CACHE:
        contains(run(*program, fault, status=1).stderr, "ERROR: AddressSanitizer")
