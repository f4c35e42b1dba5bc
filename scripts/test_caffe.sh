#!/usr/bin/env bash
# Builds Caffe's own CPU test suite with the plugin and its engine in place, and runs it.
# Arguments go to googletest, such as --gtest_filter='*Solver*'.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
"$root/scripts/setup.sh"
cmake --build "$root/build/cmake" --target caffe_tests
# The tests read their sample files from the source tree.
cd "${CAFFE_ROOT:-$root/build/caffe-source}"
exec "$root/build/cmake/caffe_tests" --gtest_filter='-*GPU*' "$@"
