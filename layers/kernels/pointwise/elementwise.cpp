#include "caffe/kernels/elementwise.hpp"

#include <algorithm>

#include "simd/dispatch.hpp"

#define HWY_TARGET_INCLUDE "pointwise/elementwise.cpp"
#include "hwy/foreach_target.h"

#include "common/partition.hpp"
#include "simd/channel_sums-inl.hpp"
#include "simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// Calls visit(channel, index, count) on threads, for runs that cover the planes.
template <typename Visit>
HWY_INLINE void ForEachRun(Planes p, bool by_channel, Visit visit) {
  constexpr int kRun = 4096;
  const int total = p.batch * p.channels * p.size;
  if (!by_channel) p = {1, 1, total};
  const int per_plane = DivideUp(p.size, kRun), runs = p.batch * p.channels * per_plane;
#pragma omp parallel for if (total > 2 * kRun)
  for (int run = 0; run < runs; ++run) {
    const int plane = run / per_plane, first = run % per_plane * kRun;
    visit(plane % p.channels, size_t(plane) * p.size + first, std::min(kRun, p.size - first));
  }
}

void Finish(const Planes& planes, const float* in, const Epilogue& e, float* out) {
  ForEachRun(planes, e.scale || e.shift, [&](int channel, size_t index, int count) {
    FinishRun(e, channel, in + index, count, out, index);
  });
}

void Reverse(const Planes& planes, const EpilogueGradients& gradients) {
  ForEachRun(planes, gradients.scale, [&](int channel, size_t index, int count) {
    const EpilogueGradients g = gradients;
    const FloatVector scale = hn::Set(Floats(), g.scale ? g.scale[channel] : 1);
    for (; count > 0; count -= kFloats, index += kFloats) {
      FloatVector diff = LoadFirst(g.diff + index, count);
      if (g.rectified) {
        const auto passes = hn::Gt(LoadFirst(g.rectified + index, count), hn::Zero(Floats()));
        diff = hn::IfThenElseZero(passes, diff);
      }
      if (g.copies[0]) StoreFirst(diff, g.copies[0] + index, count);
      if (g.copies[1]) StoreFirst(diff, g.copies[1] + index, count);
      if (g.scaled) StoreFirst(hn::Mul(diff, scale), g.scaled + index, count);
    }
  });
}

void SumChannels(const Planes& planes, const float* values, float* sums) {
#pragma omp parallel
  AddChannelSums(planes.batch, planes.channels, planes.size, values, sums);
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {

HWY_EXPORT(Finish);
HWY_EXPORT(Reverse);
HWY_EXPORT(SumChannels);

void ApplyEpilogue(const Planes& planes, const float* in, const Epilogue& epilogue, float* out) {
  HWY_DYNAMIC_DISPATCH(Finish)(planes, in, epilogue, out);
}

void ReverseEpilogue(const Planes& planes, const EpilogueGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(Reverse)(planes, gradients);
}

void AddBiasGradient(const Planes& planes, const float* top_diff, float* bias_diff) {
  HWY_DYNAMIC_DISPATCH(SumChannels)(planes, top_diff, bias_diff);
}

}  // namespace caffe::dcn
#endif  // HWY_ONCE
