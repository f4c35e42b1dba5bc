// Across first, on the few rows of the input, so that the pass over the output is plain vectors.
#include "caffe/kernels/interpolation.hpp"

#include <omp.h>

#include <algorithm>
#include <vector>

#include "scratch.hpp"

namespace caffe::dcn {
namespace {

struct Source {
  size_t low, high;
  float share;  // of the higher one
};

// In float whatever the data, as in DeepLab's layer.
std::vector<Source> Sources(const InterpAxis& axis) {
  const float ratio = axis.output > 1 ? float(axis.kept - 1) / (axis.output - 1) : 0;
  std::vector<Source> sources;
  for (int i = 0; i < axis.output; ++i) {
    const int low = std::min(int(i * ratio), axis.kept - 1),
              high = std::min(low + 1, axis.kept - 1);
    sources.push_back({size_t(axis.first + low), size_t(axis.first + high), i * ratio - low});
  }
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
  const std::vector<Source> rows = Sources(g.y), columns = Sources(g.x);
  const size_t width = g.x.output;
  ForEachPlane<T>(g, [&](size_t plane, T* wide) {
    T* out = top + plane * g.y.output * width;
    size_t widened = 0;
    for (const Source row : rows) {
      for (size_t y = std::max(widened, row.low); y <= row.high; widened = ++y) {
        const T* in = data + (plane * g.y.input + y) * g.x.input;
        for (size_t x = 0; x < width; ++x) {
          const Source s = columns[x];
          wide[y * width + x] = (1 - T(s.share)) * in[s.low] + s.share * in[s.high];
        }
      }
      const T *low = wide + row.low * width, *high = wide + row.high * width, share = row.share;
#pragma omp simd
      for (size_t x = 0; x < width; ++x) out[x] = (1 - share) * low[x] + share * high[x];
      out += width;
    }
  });
}

template <typename T>
void InterpBackward(const InterpGeometry& g, const T* top_diff, T* data_diff) {
  const std::vector<Source> rows = Sources(g.y), columns = Sources(g.x);
  const size_t width = g.x.output;
  ForEachPlane<T>(g, [&](size_t plane, T* wide) {
    std::fill_n(wide, g.y.input * width, T(0));
    const T* gradient = top_diff + plane * g.y.output * width;
    for (const Source row : rows) {
      T *low = wide + row.low * width, *high = wide + row.high * width, share = row.share;
      for (size_t x = 0; x < width; ++x) low[x] += (1 - share) * gradient[x];
      for (size_t x = 0; x < width; ++x) high[x] += share * gradient[x];
      gradient += width;
    }
    T* diff = data_diff + plane * g.y.input * g.x.input;
    for (int y = 0; y < g.y.input; ++y, diff += g.x.input) {
      std::fill_n(diff, g.x.input, T(0));
      for (const Source s : columns) {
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
