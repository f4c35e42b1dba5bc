#!/usr/bin/env bash
# Installs in each of the other ways, outside the checkout, and then trains and predicts there.
# Each way compiles Caffe once, so scripts/test.sh leaves them out.
#
# Usage: scripts/test_installs.sh [cmake] [make] [wheel] [git]   (default: all)
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
log=$root/build/setup.log
for part in common packages; do source "$root/scripts/setup/$part.sh"; done
"$root/scripts/setup.sh"
caffe=$(realpath "${CAFFE_ROOT:-$root/build/caffe-source}")
work=$(mktemp -d) && cd "$work"
trap 'rm -rf "$work"' EXIT
PYTHONPATH=$root/tests/support "$root/.venv/bin/python" -c 'from pathlib import Path; from synthetic import *
write_list_dataset(Path("data")), write_resnet(Path("trunk.safetensors"), "resnet18")'

# Takes the `caffe` and the `caffe-dcn` to use.
train_and_predict() {
  rm -rf run pictures
  "$2" new deeplab --data data --out run --backbone resnet18 --weights trunk.safetensors --iterations 5
  "$1" train -solver run/solver.prototxt 2>&1 | tail -n 2
  "$2" predict run data/images/7.png --out pictures
}

own_tree() {
  rm -rf tree && cp -r "$caffe" tree && /usr/bin/python3 "$root/scripts/install.py" tree
}

way_cmake() {
  # The tree's own binding needs Boost.Python, and so the distribution's interpreter.
  install_packages libopencv-dev libboost-python-dev python3-dev python3-venv
  /usr/bin/python3 -m venv theirs && theirs/bin/pip install --quiet numpy protobuf scikit-image six
  own_tree
  cmake -S tree -B tree/build -G Ninja -DCPU_ONLY=ON -DBLAS=open -DUSE_LEVELDB=OFF \
    -DBUILD_docs=OFF -Dpython_version=3 -DPYTHON_EXECUTABLE="$work/theirs/bin/python"
  cmake --build tree/build --target caffe.bin pycaffe
  train_and_predict tree/build/tools/caffe "$root/.venv/bin/caffe-dcn"
  PYTHONPATH=tree/python theirs/bin/python -c \
    'import caffe; net = caffe.Net("run/deploy.prototxt", 1); net.reuse_memory(); print(*net.forward())' 2>&1 | tail -n 1
}

way_make() {
  own_tree
  cat >tree/Makefile.config <<END
CPU_ONLY := 1
USE_LEVELDB := 0
OPENCV_VERSION := 3
BLAS := open
INCLUDE_DIRS := /usr/include/opencv4 /usr/include/hdf5/serial
LIBRARY_DIRS := /usr/lib/$(gcc -print-multiarch)/hdf5/serial
BUILD_DIR := build
DISTRIBUTE_DIR := distribute
Q := @
END
  make -C tree -j"$(nproc)" .build_release/tools/caffe.bin
  train_and_predict tree/.build_release/tools/caffe.bin "$root/.venv/bin/caffe-dcn"
}

in_fresh_environment() {
  "${2:-$root/.venv/bin/python}" -m venv --clear environment && environment/bin/pip install --quiet "$1"
  environment/bin/python -c 'import caffe, caffe_dcn, importlib.resources as resources
assert (resources.files(caffe_dcn) / "py.typed").is_file()'
  train_and_predict environment/bin/caffe{,-dcn}
  environment/bin/caffe-dcn install "$caffe" --dry-run | tail -n 1
}

way_wheel() {
  "$root/.venv/bin/pip" wheel --quiet --no-deps "$root"
  in_fresh_environment ./caffe_dcn-*.whl
}

way_git() { in_fresh_environment "git+file://$root" "$(cd / && python3.15 -c 'import sys; print(sys.executable)')"; }

(($#)) || set -- cmake make wheel git
for way in "$@"; do
  say "Installing by $way (at $SECONDS s)"
  "way_$way"
done
say "All work, after $SECONDS s"
