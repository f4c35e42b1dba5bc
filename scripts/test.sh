#!/usr/bin/env bash
# Sets up, then runs the linters and all tests. Arguments go to pytest.
# Tests on golden vectors and real photos run if CAFFE_DCN_SHARED names the folder that holds them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export CAFFE_DCN_WERROR=ON
scripts/setup.sh quickstart test
PATH=$PWD/.venv/bin:$PATH

ruff format --check
ruff check
mypy
find docs include layers python tests \( -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh' -o -name '*.h' \) \
  -exec clang-format --dry-run --Werror {} +
pytest "$@"
