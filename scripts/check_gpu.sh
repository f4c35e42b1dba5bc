#!/usr/bin/env bash
# On a GPU: builds the kernels, checks their results, runs compute-sanitizer and times them.
# It needs nvcc, CMake and a python3 with PyTorch and torchvision, but no network and no Caffe.
# Every step runs even if one before it failed.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source scripts/setup/common.sh
PATH=$PATH:/usr/local/cuda/bin
python=$(command -v python3)
build=build/gpu-check
export PYTHONPATH=tests/cuda PYTHONUNBUFFERED=1

say "Building"
cmake -S tests/cuda -B $build -DCAFFE_DCN_CUDA=ON -DPython_EXECUTABLE="$python" \
  -DCAFFE_DCN_CUDA_ARCH="${CAFFE_DCN_CUDA_ARCH:-native}" >/dev/null &&
  cmake --build $build --parallel "$(nproc)" >/dev/null || exit

failed=()
step() {
  say "$1 (at $SECONDS s)"
  "${@:2}" || failed+=("$1")
}

# The CPU code needs Highway. Without it the reference is the CUDA source run on the host, which
# the test suite holds to the CPU code on these same cases.
reference=(--reference "$build/libhost.so")
[[ -f $build/libcpu.so ]] && reference=(--reference "$build/libcpu.so" --large)
compare=("$python" tests/cuda/compare_kernels.py "$build/libgpu.so")
step "Comparing with ${reference[1]##*/}" "${compare[@]}" "${reference[@]}" --seeds 30 \
  ${CAFFE_DCN_SHARED:+--golden "$CAFFE_DCN_SHARED/golden"}
step "Timing" "$python" benchmarks/gpu_convolution.py $build/libgpu.so
for tool in memcheck racecheck synccheck; do
  step "compute-sanitizer's $tool" compute-sanitizer --tool $tool --error-exitcode 1 \
    --kernel-name kns=caffe "${compare[@]}" --seeds 12
done

say "Finished in $SECONDS s"
((${#failed[@]} == 0)) || printf 'Failed: %s\n' "${failed[@]}" >&2
exit $((${#failed[@]} > 0))
