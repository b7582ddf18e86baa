# shellcheck shell=bash disable=SC2034,SC2154 # sourced by ../run
# The C suites under Valgrind, under the sanitizers, and over other mallocs. Each pair of a checker
# and a suite is a job named sanitizers_CHECKER_SUITE, and two jobs run at once.

# shellcheck source=c_tests/device/standin/driver.sh
. "$root/c_tests/device/standin/driver.sh"
# shellcheck source=c_tests/faults/sanitizers/suites.sh
. "$part/suites.sh"
# shellcheck source=c_tests/faults/sanitizers/checkers.sh
. "$part/checkers.sh"

# in_background LOG COMMAND...: starts the command once fewer than two are running.
in_background() {
  while [ "$(jobs -rp | wc -l)" -ge 2 ]; do wait -n || true; done
  ("${@:2}") >"$1" 2>&1 &
}

# in_build plain|sanitized COMMAND...: makes that build's folder the scratch one.
in_build() {
  scratch=$scratch/$1
  [ "$1" = plain ] || compile_flags+=("${sanitizer_flags[@]}")
  mkdir -p "$scratch"
  harness_objects
  "${@:2}"
}

# run_job CHECKER SUITE: ends with the job's counts.
run_job() {
  local name=sanitizers_$1_$2 reports=$scratch/reports/$1_$2 programs=$scratch
  mkdir -p "$reports"
  [[ $2 != stress ]] || finds_leaks=1
  use_checker "$1" "$reports"
  passed=0 failed=0 scratch=$scratch/$name
  export TEST_FILTER='' TEST_TIMEOUT=${TEST_TIMEOUT:-120}
  mkdir "$scratch"
  ln -s "$programs/$build/$2" "$scratch/"
  run_suite "$2" "$1" "$reports"
  if [ "$2" != canary ] && grep -rq ERROR "$reports"; then
    fail reports "the checker found errors"
    grep -rl ERROR "$reports" | head -n 3 | xargs head -n 25 | sed 's/^/    /'
  fi
  finish
}

# show_job NAME: its log, with the job's name and the reason for each skip.
show_job() {
  awk -v job="$1" 'NR == FNR { gsub("_", " ", $2); reason[$1 ":"] = $2; next }
    /^skip / && $2 in reason { $0 = "skip " $2 " depends on " reason[$2] }
    { sub(/^(FAIL|skip|ok  ) /, "&" job "/"); print }' "$part/skips.txt" "$scratch/$1.log"
}

# The harness skips by prefix, so each name must also start no other case.
skips_name_one_case_and_a_reason() {
  local name reason
  grep -rhoP --include='*.c' '^CASE\(\K\w+' "$root/c_tests" >"$scratch/case_names"
  grep '^[a-z]' "$part/skips.txt" | while read -r name reason _; do
    [[ $reason =~ ^(address_limits|resident_size|timing|forking_under_threads)$ &&
      $(grep "^$name" "$scratch/case_names") == "$name" ]] || echo "$name"
  done | none "in skips.txt"
}

run_under_checkers() {
  local suite checker build name chosen=() names=() LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-}
  need_command valgrind
  need libjemalloc2 libmimalloc2.0 libtcmalloc-minimal4
  use_cuda_driver
  echo "The device suites run on $cuda_driver."
  for build in plain sanitized; do
    in_background "$scratch/$build.log" in_build $build true
  done
  wait
  for checker in "${checkers[@]}"; do
    for suite in "${suites[@]}"; do
      applies "$checker" "$suite" || continue
      selected "sanitizers_${checker}_$suite" || continue
      chosen+=("$checker $suite")
      [[ $checker == asan_* ]] && build=sanitized || build=plain
      [ -f "$scratch/${build}_$suite.log" ] ||
        in_background "$scratch/${build}_$suite.log" in_build $build build_suite "$suite"
    done
  done
  wait
  cat "$scratch"/{plain,sanitized}*.log
  for name in "${chosen[@]}"; do
    names+=("sanitizers_${name/ /_}")
    in_background "$scratch/${names[-1]}.log" run_job "${name% *}" "${name#* }"
  done
  wait
  for name in "${names[@]}"; do count "$name" show_job "$name"; done
}

check sanitizers_skips_name_one_case_and_a_reason skips_name_one_case_and_a_reason
run_under_checkers
