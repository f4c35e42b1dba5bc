// Which SIMD targets the kernels are compiled for. Include it before any of Highway's headers.
#ifndef CAFFE_KERNELS_SIMD_TARGETS_HPP_
#define CAFFE_KERNELS_SIMD_TARGETS_HPP_

// SSSE3 and the successors of AVX-512 (all lower bits) add nothing that float arithmetic uses.
// SVE and RVV are out because the kernels keep vectors in arrays, which needs a fixed size.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | (HWY_AVX3 - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

#endif  // CAFFE_KERNELS_SIMD_TARGETS_HPP_
