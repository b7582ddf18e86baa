# shellcheck shell=bash disable=SC2154 # sourced by ../run
# The stress test.

c_cases stress "$part"/{stress,items}.c
