# shellcheck shell=bash disable=SC2154 # ../run sets the paths
# The order of the layers, and the check against a copy that breaks it in each way.
need_command python3
layers_page=$root/docs/architecture.md

layers_check_sees_each_violation() {
  local src=$scratch/src expected
  cp -r "$root/src" "$src"
  echo 'use crate::{abi::{A, B}, tensor};' >>"$src/core/heap/mod.rs"
  echo 'fn f() { super::super::scope::f() }' >>"$src/core/geometry/edit.rs"
  echo 'use crate::tensor::f;' >>"$src/core/storage/resize.rs"
  echo 'use super::legacy;' >>"$src/native/mod.rs"
  echo 'use crate::native::f;' >>"$src/legacy/views.rs"
  sed -i 's/^pub mod heap;/&\nmod unlisted;/' "$src/core/lib.rs"
  if python3 "$part/check.py" "$src" "$layers_page" 2>"$scratch/layers.log"; then return 1; fi
  for expected in 'heap/mod.rs:.* uses tensor' 'edit.rs:.* uses scope' 'each other: storage, tensor' \
    'native uses legacy' 'legacy uses native' 'has unlisted in layer None, not 2'; do
    grep -q "$expected" "$scratch/layers.log" || echo "$expected"
  done | none 'not reported'
}

check layers_are_in_order python3 "$part/check.py" "$root/src" "$layers_page"
check layers_check_sees_each_violation layers_check_sees_each_violation
