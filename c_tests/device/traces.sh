# shellcheck shell=bash disable=SC2154 # run defines the paths
# Traces through `thalloc replay --device`.

traces=$root/benches/device

replay() {
  "$lib_dir/thalloc" replay --device --json "$@"
}

# field NAME: that number of the JSON on standard input.
field() {
  python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1"
}

# meets_targets TRACE THOUSANDTHS: the least share of the reserved peak that is used.
meets_targets() {
  local report peak
  report=$(replay "$1" | tee /dev/stderr)
  peak=$(field peak_requested <<<"$report")
  ((1000 * peak >= $2 * $(field peak_reserved <<<"$report")))
  (($(field driver_calls <<<"$report") < $(field allocations <<<"$report")))
  replay --limit $((peak * 103 / 100)) "$1"
}

made_up_meets_targets() {
  python3 "$traces/synthetic.py" "$1" "$2" >"$scratch/trace"
  meets_targets "$scratch/trace" 970
}

calls_in_steps() {
  python3 "$traces/synthetic.py" "$1" "$2" --fixed --steps "$3" | replay - | field driver_calls
}

fixed_shapes_stop_calling() {
  (($(calls_in_steps "$1" "$2" 6) == $(calls_in_steps "$1" "$2" 12)))
}

peak_is_unrounded() {
  (($(printf 'a 0 1\na 1 1000\nf 0\na 2 3\n' | replay - | field peak_requested) == 1003))
}

# refused STATUS TEXT ARGUMENT...
refused() {
  local status=0
  replay "${@:3}" >"$scratch/out" 2>"$scratch/err" || status=$?
  cat "$scratch/err"
  ((status == $1))
  grep -qF -- "$2" "$scratch/err"
  [ ! -s "$scratch/out" ]
}

need_command python3
check trace_train meets_targets "$traces/train.trace.xz" 975
check trace_vision meets_targets "$traces/vision.trace.xz" 990
check trace_decode meets_targets "$traces/decode.trace.xz" 970
for kind in train vision decode; do
  check "trace_made_up_$kind" made_up_meets_targets $kind 1
  check "trace_fixed_${kind}_stops_calling" fixed_shapes_stop_calling $kind 4
done
check trace_growing_cache_is_packed made_up_meets_targets decode 5
check trace_peak_is_unrounded peak_is_unrounded
check trace_over_the_limit refused 1 "does not fit" --limit 700M "$traces/decode.trace.xz"
check trace_bad_limit refused 2 "expected a size" --limit lots "$traces/decode.trace.xz"
check trace_missing refused 2 "$scratch/none" "$scratch/none"
