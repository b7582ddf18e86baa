# shellcheck shell=bash disable=SC2034,SC2154 # shares variables with support/lib.sh and part.sh
# What the suites run under.

checkers=(valgrind_cached valgrind_uncached asan_cached asan_uncached jemalloc mimalloc tcmalloc)
sanitizer_flags=('-fsanitize=address,undefined' -fno-sanitize-recover=all)

# use_checker NAME REPORTS: sets $wrapper, $build and the environment. A checker also writes to
# the folder REPORTS, since a case may expect its child to die. With $finds_leaks, leaks are errors.
use_checker() {
  build=plain
  unset THALLOC_CACHE
  [[ $1 != *_cached ]] || export THALLOC_CACHE=1G
  case $1 in
    valgrind_*)
      export TEST_SHRINK=40
      wrapper=(valgrind -q --trace-children=yes --fair-sched=yes --error-exitcode=9 --vgdb=no
        --read-inline-info=no "--error-markers=ERROR,END" "--log-file=$2/%p")
      # A block from the cache looks defined in any case, and this is quicker.
      [[ $1 != *_cached ]] || wrapper+=(--undef-value-errors=no)
      [ -z "${finds_leaks:-}" ] || wrapper+=(--leak-check=full --show-leak-kinds=definite
        --errors-for-leak-kinds=definite)
      ;;
    asan_*)
      build=sanitized wrapper=()
      export TEST_SHRINK=10 UBSAN_OPTIONS=print_stacktrace=1
      export ASAN_OPTIONS="log_path=$2/asan:detect_leaks=${finds_leaks:-0}:allocator_may_return_null=1"
      ASAN_OPTIONS+=:handle_segv=0:handle_sigbus=0:quarantine_size_mb=16
      ;;
    jemalloc) wrapper=(env LD_PRELOAD=libjemalloc.so.2) ;;&
    mimalloc) wrapper=(env LD_PRELOAD=libmimalloc.so.2) ;;&
    tcmalloc) wrapper=(env LD_PRELOAD=libtcmalloc_minimal.so.4) ;;&
    *malloc) export TEST_SHRINK=10 ;;
  esac
  TEST_SKIP+=" $(awk -v checker="$1" '!/^#/ && NF && checker ~ $3 { printf "%s ", $1 }' "$part/skips.txt")"
  export TEST_SKIP
}
