// Across first, on the few rows of the input, so that the pass over the output is plain vectors.
#include "caffe/kernels/interpolation.hpp"

#include <omp.h>

#include <algorithm>
#include <vector>

#include "common/scratch.hpp"

namespace caffe::dcn {
namespace {

std::vector<InterpSource> Sources(const InterpAxis& axis) {
  std::vector<InterpSource> sources;
  for (int i = 0; i < axis.output; ++i) sources.push_back(axis.Source(i));
  return sources;
}

// Calls visit(plane, a buffer of the input's height and the output's width) on threads.
template <typename T, typename Visit>
void ForEachPlane(const InterpGeometry& g, Visit visit) {
  const size_t size = size_t(g.y.input) * g.x.output;
  const int threads = std::clamp(g.planes, 1, omp_get_max_threads());
  T* buffers;
  Scratch::Provide([&](Scratch& scratch) { buffers = scratch.Take<T>(size * threads); });
#pragma omp parallel for num_threads(threads)
  for (int plane = 0; plane < g.planes; ++plane)
    visit(plane, buffers + size * omp_get_thread_num());
}

}  // namespace

template <typename T>
void InterpForward(const InterpGeometry& g, const T* data, T* top) {
  const std::vector<InterpSource> rows = Sources(g.y), columns = Sources(g.x);
  const size_t width = g.x.output;
  ForEachPlane<T>(g, [&](size_t plane, T* wide) {
    T* out = top + plane * g.y.output * width;
    int widened = 0;
    for (const InterpSource row : rows) {
      for (int y = std::max(widened, row.low); y <= row.high; widened = ++y) {
        const T* in = data + (plane * g.y.input + y) * g.x.input;
        for (size_t x = 0; x < width; ++x) {
          const InterpSource s = columns[x];
          wide[y * width + x] = s.Blend(in[s.low], in[s.high]);
        }
      }
      const T *low = wide + row.low * width, *high = wide + row.high * width;
#pragma omp simd
      for (size_t x = 0; x < width; ++x) out[x] = row.Blend(low[x], high[x]);
      out += width;
    }
  });
}

template <typename T>
void InterpBackward(const InterpGeometry& g, const T* top_diff, T* data_diff) {
  const std::vector<InterpSource> rows = Sources(g.y), columns = Sources(g.x);
  const size_t width = g.x.output;
  ForEachPlane<T>(g, [&](size_t plane, T* wide) {
    std::fill_n(wide, g.y.input * width, T(0));
    const T* gradient = top_diff + plane * g.y.output * width;
    for (const InterpSource row : rows) {
      T *low = wide + row.low * width, *high = wide + row.high * width, share = row.share;
      for (size_t x = 0; x < width; ++x) low[x] += (1 - share) * gradient[x];
      for (size_t x = 0; x < width; ++x) high[x] += share * gradient[x];
      gradient += width;
    }
    T* diff = data_diff + plane * g.y.input * g.x.input;
    for (int y = 0; y < g.y.input; ++y, diff += g.x.input) {
      std::fill_n(diff, g.x.input, T(0));
      for (const InterpSource s : columns) {
        diff[s.low] += (1 - T(s.share)) * *wide;
        diff[s.high] += s.share * *wide++;
      }
    }
  });
}

template void InterpForward(const InterpGeometry&, const float*, float*);
template void InterpForward(const InterpGeometry&, const double*, double*);
template void InterpBackward(const InterpGeometry&, const float*, float*);
template void InterpBackward(const InterpGeometry&, const double*, double*);

}  // namespace caffe::dcn
