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

# meets_targets TRACE CALLS MICROSECONDS: the most driver calls, and the most that they may cost.
meets_targets() {
  local report peak
  report=$(replay "$1" | tee /dev/stderr)
  peak=$(field peak_requested <<<"$report")
  (($(field peak_reserved <<<"$report") <= peak * 102 / 100 + (64 << 20)))
  (($(field driver_calls <<<"$report") <= $2))
  (($(field driver_microseconds <<<"$report") <= $3))
  replay --limit $((peak * 105 / 100)) "$1"
}

# made_up_meets_targets KIND SEED CALLS MICROSECONDS [FLAG...]
made_up_meets_targets() {
  python3 "$traces/synthetic.py" "$1" "$2" "${@:5}" >"$scratch/trace"
  meets_targets "$scratch/trace" "$3" "$4"
}

calls_in_steps() {
  python3 "$traces/synthetic.py" "$1" "$2" --fixed --steps "$3" | replay - | field driver_calls
}

fixed_shapes_stop_calling() {
  (($(calls_in_steps "$1" "$2" 6) == $(calls_in_steps "$1" "$2" 12)))
}

# Levels of growing size, each of which makes three blocks that no earlier hole fits.
few_large_blocks_take_few_calls() {
  local mib slot=0
  for mib in 200 500 1100 2300 4700; do
    printf 'a %d %d\n' $slot $((mib << 19)) $((slot + 1)) $((mib << 20)) $((slot + 2)) $((mib << 20))
    printf 'f %d\n' $((slot + 1)) $slot $((slot + 2))
    slot=$((slot + 3))
  done >"$scratch/trace"
  meets_targets "$scratch/trace" 810 18600
}

# The decode trace with eight times the batch and the weights, where two blocks pass the cache's slack.
large_cache_meets_targets() {
  xz -dc "$traces/decode.trace.xz" | awk '$1 == "a" { printf "a %d %.0f\n", $2, 8 * $3 } $1 == "f"' >"$scratch/trace"
  meets_targets "$scratch/trace" 5100 16800
}

# cache_meets_targets CALLS MICROSECONDS KEYS VALUES RISE [TEMPORARY...]: 200 tokens of 24 layers. Keys and
# values start at so many MiB, and change by RISE thousandths. Temporaries are multiples of the keys.
cache_meets_targets() {
  awk -v keys="$3" -v values="$4" -v rise="$5" -v temporaries="${*:6}" '
    function make(mib) { printf "a %d %.0f\n", ++slots, mib * 2^20 * (1 + token * rise / 1000); return slots }
    BEGIN {
      count = split(temporaries, times); make(1024)
      for (token = 0; token < 200; token++) for (i = 0; i < 48; i++) {
        old = cache[i]; cache[i] = make(i % 2 ? values : keys)
        if (old) print "f", old
        for (t = 1; i % 2 && t <= count; t++) make(times[t] * keys)
        for (t = 1; i % 2 && t <= count; t++) print "f", slots - count + t
      }
    }' >"$scratch/trace"
  meets_targets "$scratch/trace" "$1" "$2"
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
# The prices are those of PyTorch's expandable segments, from benches/device/expandable.py.
check trace_train meets_targets "$traces/train.trace.xz" 1400 28000
check trace_vision meets_targets "$traces/vision.trace.xz" 900 14300
check trace_decode meets_targets "$traces/decode.trace.xz" 400 2600
check trace_made_up_train made_up_meets_targets train 1 1200 14400
check trace_made_up_vision made_up_meets_targets vision 1 1130 10500
check trace_made_up_decode made_up_meets_targets decode 5 400 2600
check trace_made_up_loop made_up_meets_targets train 1 1060 11100 --fixed --steps 8
check trace_made_up_survivors made_up_meets_targets train 8 1500 20000 --steps 10
check trace_made_up_temporaries made_up_meets_targets train 163 1500 34800 --fixed
check trace_large_cache large_cache_meets_targets
check trace_made_up_chat made_up_meets_targets chat 9057 4650 19400
check trace_cache_of_two_sizes cache_meets_targets 29000 8900 30 20 4
check trace_cache_with_a_temporary_of_its_size cache_meets_targets 12400 8800 44 44 1 4 1
check trace_cache_that_shrinks cache_meets_targets 370 3700 12 12 -0.2 4 1
check trace_few_large_blocks few_large_blocks_take_few_calls
for kind in train vision decode; do
  check "trace_fixed_${kind}_stops_calling" fixed_shapes_stop_calling $kind 4
done
check trace_peak_is_unrounded peak_is_unrounded
check trace_over_the_limit refused 1 "does not fit" --limit 700M "$traces/decode.trace.xz"
check trace_bad_limit refused 2 "expected a size" --limit lots "$traces/decode.trace.xz"
check trace_missing refused 2 "$scratch/none" "$scratch/none"
! wanted snapshot || count snapshot python3 "$here/snapshots.py" "$lib_dir/thalloc" "$scratch"
