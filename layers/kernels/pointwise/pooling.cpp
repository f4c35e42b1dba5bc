#include "caffe/kernels/pooling.hpp"

#include <omp.h>

#include <algorithm>
#include <cfloat>

#include "simd/dispatch.hpp"

#define HWY_TARGET_INCLUDE "pointwise/pooling.cpp"
#include "hwy/foreach_target.h"

#include "common/partition.hpp"
#include "common/scratch.hpp"
#include "simd/runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

HWY_INLINE Range Window(const PoolingAxis& a, int output) {
  const int first = output * a.stride - a.pad;
  return Range{first, first + a.kernel}.Within({0, a.input});
}

// An average counts the padding, but not what lies beyond it.
HWY_INLINE int Divisor(const PoolingAxis& a, int output) {
  return std::min(a.kernel, a.input + 2 * a.pad - output * a.stride);
}

// Reduces `count` runs that lie `step` apart.
template <bool kAverage>
HWY_INLINE void Reduce(const float* from, int count, ptrdiff_t step, int length, float* to) {
  for (int i = 0; i < length; i += kFloats) {
    FloatVector result = hn::Set(Floats(), kAverage ? 0 : -FLT_MAX);
    for (int k = 0; k < count; ++k) {
      const FloatVector x = LoadFirst(from + k * step + i, length - i);
      result = kAverage ? hn::Add(result, x) : hn::IfThenElse(hn::Gt(x, result), x, result);
    }
    StoreFirst(result, to + i, length - i);
  }
}

// Down the window first, then across it at every position; the stride comes last.
template <bool kAverage>
void PoolPlanes(const PoolingGeometry& g, const float* data, float* top) {
  const PoolingAxis y = g.y, x = g.x;
  const int positions = (x.output - 1) * x.stride + 1;
  const int padded = RoundUp(std::max(positions + x.kernel, x.pad + x.input), 16);
  const int threads = omp_get_max_threads();
  float* lines;
  Scratch::Provide(
      [&](Scratch& s) { lines = s.Take<float>(size_t(2) * y.output * padded * threads); });
#pragma omp parallel num_threads(threads)
  {
    const Strided<float> columns{lines + size_t(2) * y.output * padded * omp_get_thread_num(),
                                 padded};
    const Strided<float> windows{columns[y.output], padded};
    std::fill(columns[0], columns[y.output], kAverage ? 0 : -FLT_MAX);
#pragma omp for
    for (int plane = 0; plane < g.planes; ++plane) {
      // A plane at a time: reading a row straight after writing it would stall.
      for (int row = 0; row < y.output; ++row) {
        const Range rows = Window(y, row);
        Reduce<kAverage>(data + (size_t(plane) * y.input + rows.begin) * x.input, rows.size(),
                         x.input, x.input, columns[row] + x.pad);
      }
      for (int row = 0; row < y.output; ++row) {
        Reduce<kAverage>(columns[row], x.kernel, 1, positions, windows[row]);
      }
      for (int row = 0; row < y.output; ++row) {
        float* out = top + (size_t(plane) * y.output + row) * x.output;
        CopyStrided(windows[row], x.stride, x.output, out);
        for (int i = 0; kAverage && i < x.output; ++i) out[i] /= Divisor(y, row) * Divisor(x, i);
      }
    }
  }
}

void Pool(const PoolingGeometry& g, const float* data, float* top) {
  g.average ? PoolPlanes<true>(g, data, top) : PoolPlanes<false>(g, data, top);
}

void Unpool(const PoolingGeometry& g, const float* data, const float* top_diff, float* data_diff) {
  const PoolingAxis y = g.y, x = g.x;
  const size_t size = size_t(y.input) * x.input;
#pragma omp parallel for
  for (int plane = 0; plane < g.planes; ++plane) {
    float* diff = data_diff + plane * size;
    const float* gradient = top_diff + size_t(plane) * y.output * x.output;
    std::fill_n(diff, size, 0.f);
    for (int row = 0; row < y.output; ++row) {
      const Range rows = Window(y, row);
      for (int column = 0; column < x.output; ++column, ++gradient) {
        const Range columns = Window(x, column);
        if (g.average) {
          const float share = *gradient / (Divisor(y, row) * Divisor(x, column));
          for (int i = rows.begin; i < rows.end; ++i) {
            for (int j = columns.begin; j < columns.end; ++j) diff[i * x.input + j] += share;
          }
          continue;
        }
        float highest = -FLT_MAX;
        int winner = -1;
        for (int i = rows.begin; i < rows.end; ++i) {
          for (int at = i * x.input + columns.begin; at < i * x.input + columns.end; ++at) {
            const float value = data[plane * size + at];
            winner += (at - winner) * (value > highest);  // a branch here would be a guess
            highest = std::max(highest, value);
          }
        }
        if (winner >= 0) diff[winner] += *gradient;
      }
    }
  }
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {

HWY_EXPORT(Pool);
HWY_EXPORT(Unpool);

void PoolingForward(const PoolingGeometry& geometry, const float* data, float* top) {
  HWY_DYNAMIC_DISPATCH(Pool)(geometry, data, top);
}

void PoolingBackward(const PoolingGeometry& geometry, const float* data, const float* top_diff,
                     float* data_diff) {
  HWY_DYNAMIC_DISPATCH(Unpool)(geometry, data, top_diff, data_diff);
}

}  // namespace caffe::dcn
#endif  // HWY_ONCE
