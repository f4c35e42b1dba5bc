# Decides whether to build for CUDA, and adds the libraries that the toolkit lacks.

# Toolkits install here without joining the PATH.
PATH=$PATH:/usr/local/cuda/bin

has_nvcc() { command -v nvcc >/dev/null; }
has_gpu() { [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]; }
cuda_major() { nvcc --version | sed -n 's/.*release \([0-9]*\).*/\1/p'; }

# Prints ON or OFF.
cuda_choice() {
  case ${CAFFE_DCN_CUDA:-auto} in
    auto) if has_gpu && has_nvcc && (($(cuda_major) >= 12)); then echo ON; else echo OFF; fi ;;
    off) echo OFF ;;
    on)
      has_nvcc && (($(cuda_major) >= 12)) ||
        die "CAFFE_DCN_CUDA=on needs the nvcc of CUDA 12 or later on the PATH."
      echo ON
      ;;
    *) die "CAFFE_DCN_CUDA must be on, off or auto, got '$CAFFE_DCN_CUDA'." ;;
  esac
}

cuda_architecture() {
  echo "${CAFFE_DCN_CUDA_ARCH:-$(has_gpu && echo native || echo all-major)}"
}

# Takes names among cublas, curand, cudnn and nccl.
install_nvidia_libraries() {
  local name major wheels=()
  major=$(cuda_major)
  for name in "$@"; do
    nvcc -E -x c++ -include "$name.h" /dev/null &>/dev/null && continue
    case $major:$name in
      13:cublas) wheels+=('nvidia-cublas==13.*') ;;
      13:curand) wheels+=('nvidia-curand==10.4.*') ;;
      *:cudnn) wheels+=("nvidia-cudnn-cu$major==9.*") ;;
      *) wheels+=("nvidia-$name-cu$major") ;;
    esac
  done
  ((${#wheels[@]})) || return 0
  say "Installing ${wheels[*]}, which the CUDA toolkit lacks"
  logged "${pip[@]}" install "${wheels[@]}" || die "pip could not install ${wheels[*]}."
}
