# shellcheck shell=bash
# Geometry, copies and the bodies of the fuzz targets against naive models, from fixed seeds.
if selected properties; then
  unit_tests geometry:: kernel::tests::any_two_views kernel::tests::overlapping_views seeded::
fi
