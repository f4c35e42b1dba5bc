#!/usr/bin/env bash
# Installs what is missing and builds Caffe with the plugin, leaving caffe, caffe-dcn and python in
# .venv/bin. Set CAFFE_ROOT to build from your own Caffe tree, which is only read.
# It uses the first Python of 3.14 or later on the PATH, or the one in PYTHON.
# CUDA is used where there are a GPU and nvcc; CAFFE_DCN_CUDA=on or off forces the choice.
#
# Usage: scripts/setup.sh [quickstart] [test] [benchmark] [mpi] [onnx]   (each adds what that task needs)
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
log=$root/build/setup.log
pip=("$root/.venv/bin/python" -m pip)
for part in common packages debian_source caffe_source cuda python; do
  source "$root/scripts/setup/$part.sh"
done

# Runs a command unless it last succeeded with the same fingerprint.
unless_done() {
  local stamp=$root/.venv/$1.stamp fingerprint=$2
  shift 2
  [[ -f $stamp && $(<"$stamp") == "$fingerprint" ]] && return
  rm -f "$stamp"
  "$@"
  echo "$fingerprint" >"$stamp"
}

fingerprint_of() {
  find "$@" -type f -not -name '*.pyc' -printf '%p %s %T@\n' | sort | sha256sum
}

make_environment() {
  say "Making .venv"
  rm -rf "$root/build/cmake"
  logged "$python" -m venv --clear "$root/.venv" || die "could not make .venv."
}

build_tools=('pip>=23.1' scikit-build-core 'cython>=3.1' 'pybind11>=3')
install_build_tools() {
  logged "${pip[@]}" install "${build_tools[@]}" ||
    die "could not install the build tools; pip needs to reach a package index."
}

build() {
  say "Building Caffe with the plugin (a few minutes the first time; see build/setup.log)"
  logged "${pip[@]}" install --verbose --no-build-isolation --editable "$root" \
    "${settings[@]/#/--config-settings=cmake.define.}" ||
    die "the build failed; all of its output is in $log"
}

install_extra() {
  say "Installing the $1 tools"
  local requirements
  mapfile -t requirements < <("$root/.venv/bin/python" -c 'import sys, tomllib
print(*tomllib.load(sys.stdin.buffer)["project"]["optional-dependencies"][sys.argv[1]], sep="\n")' \
    "$1" <"$root/pyproject.toml")
  logged "${pip[@]}" install "${requirements[@]}" || die "pip could not install the $1 tools."
}

packages=("${build_packages[@]}")
extras=()
for task in "$@"; do
  case $task in
    quickstart) packages+=(dataset-fashion-mnist) ;;
    benchmark) extras+=(onnx benchmark) ;;
    onnx) extras+=(onnx) ;;
    mpi) packages+=(openmpi-bin) extras+=(mpi) ;;
    test) packages+=(graphviz openmpi-bin) extras+=(mpi onnx test) ;;
    *) die "unknown task '$task'; the tasks are quickstart, test, benchmark, mpi and onnx." ;;
  esac
done
if [[ ${CAFFE_ROOT:-} ]]; then
  [[ -f $CAFFE_ROOT/src/caffe/proto/caffe.proto ]] ||
    die "CAFFE_ROOT=$CAFFE_ROOT is not a Caffe source tree: it has no src/caffe/proto/caffe.proto"
  CAFFE_ROOT=$(realpath "$CAFFE_ROOT")
fi
cuda=$(cuda_choice)
python=$(find_python)

mkdir -p "$root/build"
: >"$log"
install_packages "${packages[@]}"
if [[ ! ${CAFFE_ROOT:-} ]]; then
  CAFFE_ROOT=$root/build/caffe-source
  unpack_caffe "$CAFFE_ROOT"
fi
unless_done environment "$root $python" make_environment
unless_done tools "${build_tools[*]}" install_build_tools
settings=("CAFFE_ROOT=$CAFFE_ROOT" "CAFFE_DCN_WERROR=${CAFFE_DCN_WERROR:-OFF}" "CAFFE_DCN_CUDA=$cuda")
if [[ $cuda == ON ]]; then
  unless_done nvidia "$(cuda_major)" install_nvidia_libraries cublas curand cudnn nccl
  settings+=("CAFFE_DCN_CUDA_ARCH=$(cuda_architecture)")
elif [[ " ${extras[*]} " == *" test "* ]] && has_nvcc && (($(cuda_major) >= 12)); then
  unless_done cublas "$(cuda_major)" install_nvidia_libraries cublas # to compile our kernels
fi
unless_done build "${settings[*]} $(fingerprint_of \
  "$root"/{CMakeLists.txt,cmake,pyproject.toml,include,layers,proto,python/binding,python/caffe_dcn/{plugin,runtime/*.pyx},tests/support/*.cpp} \
  "$CAFFE_ROOT"/{include,src,tools,python})" build
for extra in "${extras[@]}"; do
  unless_done "$extra" "$(fingerprint_of "$root/pyproject.toml")" install_extra "$extra"
done
say "Ready: caffe, caffe-dcn and python are in $root/.venv/bin"
