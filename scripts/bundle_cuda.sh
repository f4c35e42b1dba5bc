#!/usr/bin/env bash
# Makes build/caffe-cuda.tar.xz: the `caffe` command for NVIDIA GPUs and the zoo, to unpack on
# another Linux machine. That machine supplies the C and C++ run times and NVIDIA's libraries.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
log=$root/build/bundle.log
pip=("$root/.venv/bin/python" -m pip)
for part in common packages debian_source cuda; do source "$root/scripts/setup/$part.sh"; done
work=$root/build/bundle
bundle=$work/caffe-cuda

# Debian's build reads every format there is, through some 130 MB of other libraries.
build_small_opencv() {
  mkdir -p "$work/opencv-source" && cd "$work/opencv-source" &&
    download_source "$(. /etc/os-release && echo "$VERSION_CODENAME")" opencv &&
    tar -xf opencv_*.orig.tar.* --strip-components 1 &&
    cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$work/opencv" \
      -DCMAKE_INSTALL_LIBDIR=lib -DBUILD_LIST=core,imgproc,imgcodecs -DCPU_DISPATCH= \
      -DBUILD_{TESTS,PERF_TESTS,opencv_apps,JAVA,PROTOBUF}=OFF \
      -DWITH_{IPP,ITT,OPENCL,LAPACK,EIGEN,VA,VA_INTEL,ADE,PROTOBUF,QUIRC,FLATBUFFERS}=OFF \
      -DWITH_{TIFF,WEBP,AVIF,OPENJPEG,JASPER,OPENEXR,GTK,FFMPEG,GSTREAMER,1394,V4L,VTK}=OFF &&
    cmake --build build --target install && rm -r "$work/opencv-source"
}

build_caffe() {
  cmake -S "$root" -B "$work/cmake" -G Ninja -DCMAKE_BUILD_TYPE=Release -DSKBUILD_SCRIPTS_DIR=bin \
    -DCMAKE_PREFIX_PATH="$work/opencv" -DPython_EXECUTABLE="$root/.venv/bin/python" \
    -DCAFFE_ROOT="$(realpath "${CAFFE_ROOT:-$root/build/caffe-source}")" \
    -DCAFFE_DCN_CUDA=ON -DCAFFE_DCN_CUDA_ARCH="${CAFFE_DCN_CUDA_ARCH:-all-major}" &&
    cmake --build "$work/cmake" --target caffe_cli
}

gather() {
  local theirs='^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|cudart|cublas.*|curand|cudnn.*|nccl)\.so'
  rm -rf "$bundle" && mkdir -p "$bundle"/{bin,lib}
  cp "$work/cmake/bin/caffe" "$bundle/lib/"
  ldd "$work/cmake/bin/caffe" | sed -n 's/^\s*\(.*\) => \(.*\) (0x.*/\1 \2/p' | grep -Ev "$theirs" |
    while read -r name path; do cp -L "$path" "$bundle/lib/$name"; done
  strip --strip-unneeded "$bundle"/lib/*
  install "$root/scripts/setup/bundle_launcher.sh" "$bundle/bin/caffe"
  cp "$root/LICENSE" "$bundle/"
  "$root/.venv/bin/python" -m caffe_dcn.zoo "$bundle/models"
}

CAFFE_DCN_CUDA=on cuda_choice >/dev/null
"$root/scripts/setup.sh"
: >"$log"
install_packages libjpeg-dev libpng-dev xz-utils
install_nvidia_libraries cublas curand cudnn nccl
say "Building (several minutes; see build/bundle.log)"
[[ -d $work/opencv ]] || (logged build_small_opencv) || die "could not build OpenCV."
logged build_caffe || die "could not build Caffe."
gather
XZ_OPT=-9 tar -cJf "$root/build/caffe-cuda.tar.xz" -C "$work" caffe-cuda
say "Made $root/build/caffe-cuda.tar.xz, of $(du -m "$root/build/caffe-cuda.tar.xz" | cut -f1) MB"
