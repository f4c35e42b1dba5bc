// Which SIMD targets the kernels are compiled for, and how the best one is called at run time.
// Include it before any of Highway's headers.
#ifndef CAFFE_KERNELS_DISPATCH_HPP_
#define CAFFE_KERNELS_DISPATCH_HPP_

#include <omp.h>
#include <pthread.h>

#include <tuple>
#include <type_traits>

// SSSE3 and the successors of AVX-512 (all lower bits) add nothing that float arithmetic uses.
// SVE and RVV are out because the kernels keep vectors in arrays, which needs a fixed size.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | (HWY_AVX3 - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

// Highway 1.0 dispatches on plain names only, so a function template needs one for each type:
// named in each target's namespace, exported once, and then called.
#define DCN_NAME_BOTH_TYPES(Function)                \
  constexpr auto& Function##Float = Function<float>; \
  constexpr auto& Function##Double = Function<double>

#define DCN_EXPORT_BOTH_TYPES(Function) \
  HWY_EXPORT(Function##Float);          \
  HWY_EXPORT(Function##Double)

#define DCN_DISPATCH(Function, T)                                                            \
  std::get<std::is_same_v<T, double>>(std::make_tuple(HWY_DYNAMIC_DISPATCH(Function##Float), \
                                                      HWY_DYNAMIC_DISPATCH(Function##Double)))

namespace caffe::dcn {

// A forked child would wait for ever for its parent's threads. Both make new ones when needed.
inline const int kEndThreadsBeforeFork =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_DISPATCH_HPP_
