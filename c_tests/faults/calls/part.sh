# shellcheck shell=bash disable=SC2154 # sourced by ../run
# Fails every step of every call, and leaves every callback in every way.
# shellcheck source=c_tests/device/standin/driver.sh
. "$root/c_tests/device/standin/driver.sh"

calls=$part

# compile_calls SOURCE...
compile_calls() {
  local source compile
  for source; do
    [[ $source == *.c ]] && compile=compile_c || compile=compile_cxx
    $compile "calls-${source##*/}.o" -O0 -g0 -fexceptions -isystem /usr/include/luajit-2.1 \
      -isystem "$cuda_include" "-I$standin_sources" "-I$root/c_tests/device" -c "$source" || return
  done
}

build_calls() {
  local status=0
  need_command "${CXX:-c++}" g++
  compile_calls "$calls"/trials/*.cpp &
  harness_objects
  compile_calls "$calls"/engine/*.{c,cpp} "$root/c_tests/device/tensors/mock.c" || status=$?
  wait $! && [ $status = 0 ] &&
    compile_cxx calls "$scratch"/calls-*.o "${harness[@]}" -lthalloc_thc "${link_thalloc[@]}" "-L$target/standin" \
      "-Wl,--no-as-needed,--disable-new-dtags,-rpath,$target/standin" -lcuda -lluajit-5.1 -ldl
}

# run_calls [PREFIX]
run_calls() {
  CALLS_COVERAGE=$scratch/coverage "${wrapper[@]}" "$scratch/calls" "$@"
}

# log_calls PREFIX...
log_calls() {
  local prefix
  for prefix; do
    run_calls "$prefix" >"$scratch/$prefix.counts" 2>&1 || true
  done
}

# In two halves of about equal length, side by side.
run_all_calls() {
  local log
  log_calls calls_{T,_} calls_th_{a..m} &
  log_calls calls_th_{n..z}
  wait $!
  for log in "$scratch"/calls_*.counts; do
    count "$(basename "$log" .counts)" cat "$log"
  done
}

# One name for a function of every element type, and for a copy from any.
without_types() {
  local type='(Byte|Char|Short|Int|Long|Float|Double|Half)'
  sed -E "/^THLongStorage_(infer|newInfer|sizeDesc)/! s/^(TH|THCuda|THCS)$type?(Storage|Tensor)_/\1\3_/
    s/_copy(Cuda)?$type\$/_copy\1From/" | sort -u
}

exports_of() {
  nm -D --defined-only "$@" | awk '$2 == "T" { print $3 }' | without_types
}

# listed FILE: the patterns of a list whose other lines give the reasons.
listed() {
  grep -vE '^(#|$)' "$calls/$1" | tr ' ' '\n'
}

every_function_has_a_trial_or_a_reason() {
  local pattern
  exports_of "$lib_dir"/libthalloc{,_thc,_thc_preload}.so >"$scratch/exports"
  sed -n 's/^function //p' "$scratch/coverage" | without_types | comm -23 "$scratch/exports" - >"$scratch/untried"
  { grep -vxEf <(listed untried.txt) "$scratch/untried" || true; } | none "has no trial, and is not in untried.txt"
  listed untried.txt | while read -r pattern; do
    grep -qxE "$pattern" "$scratch/untried" || echo "$pattern"
  done | none "is in untried.txt for nothing"
}

every_import_is_failed_or_has_a_reason() {
  nm -D --undefined-only "$lib_dir"/libthalloc{,_thc,_thc_preload}.so |
    awk '$1 == "U" && /@GLIBC/ { sub(/(64)?@.*/, "", $2); print $2 }' | sort -u |
    { grep -vxEf <(listed unfailed.txt; grep -oP '\b(X|STEP)\(\K\w+' "$calls/engine/inject.c") || true; } |
    none "is never made to fail, and is not in unfailed.txt"
}

every_fault_and_way_out_happened() {
  printf '%s\n' fault\ {one_step,all_steps,driver_memory,driver_error,device_error,{host,device,soft}_limit} \
    callback\ {gc_hook,{error,argument}_handler,malloc,realloc,free,deleter,cleanup}\ {returns,reenters,longjmps,throws,raises_in_lua} \
    callback\ device_allocate\ {returns,reenters} |
    { grep -vxFf "$scratch/coverage" || true; } | none "never happened"
}

need libluajit-5.1-dev
find_cuda_header
build_standin "$target/standin"
if ! build_calls; then
  fail calls "did not compile"
elif [[ calls_ == "${TEST_FILTER:-}"* ]]; then
  run_all_calls
  LD_PRELOAD=$lib_dir/libthalloc_thc_preload.so count calls_preloaded run_calls calls_THCCaching
  check calls_cover_every_function every_function_has_a_trial_or_a_reason
  check calls_cover_every_fault_and_way_out every_fault_and_way_out_happened
else
  count calls run_calls
fi
check calls_cover_every_import every_import_is_failed_or_has_a_reason
