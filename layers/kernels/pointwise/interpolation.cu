// Both passes gather, with a thread for each value written. Scattering the gradient would have
// all the threads of an enlarged pixel wait on one atomic.
#include "caffe/kernels/interpolation.hpp"
#include "cuda/launch.cuh"

namespace caffe::dcn::gpu {
namespace {

template <typename T>
__global__ void Resize(const InterpGeometry g, const T* __restrict__ data, T* __restrict__ top) {
  const int64_t i = ThreadIndex(), line = i / g.x.output, plane = line / g.y.output;
  if (plane >= g.planes) return;
  const InterpSource row = g.y.Source(line % g.y.output), column = g.x.Source(i % g.x.output);
  const auto across = [&](int y) {
    const T* in = data + (plane * g.y.input + y) * g.x.input;
    return column.Blend(in[column.low], in[column.high]);
  };
  top[i] = row.Blend(across(row.low), across(row.high));
}

// The first output whose lower source is `input` or later.
__device__ int FirstOutputFrom(const InterpAxis& axis, int input) {
  int begin = 0, end = axis.output;
  while (begin < end) {
    const int middle = begin + (end - begin) / 2;
    if (axis.Source(middle).low < input) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

__device__ Range Readers(const InterpAxis& axis, int input) {
  return {FirstOutputFrom(axis, input - 1), FirstOutputFrom(axis, input + 1)};
}

// The sum of value(output) times the weight that each of these outputs gives `input`.
template <typename T, typename Value>
__device__ T Gather(const InterpAxis& axis, int input, Range outputs, Value value) {
  T sum = 0;
  for (int output = outputs.begin; output < outputs.end; ++output) {
    const InterpSource source = axis.Source(output);
    sum += source.Blend<T>(source.low == input, source.high == input) * value(output);
  }
  return sum;
}

template <typename T>
__global__ void ResizeBack(const InterpGeometry g, const T* __restrict__ top_diff,
                           T* __restrict__ data_diff) {
  const int64_t i = ThreadIndex(), line = i / g.x.input, plane = line / g.y.input;
  if (plane >= g.planes) return;
  const int y = line % g.y.input, x = i % g.x.input;
  const Range columns = Readers(g.x, x);
  data_diff[i] = Gather<T>(g.y, y, Readers(g.y, y), [&](int row) {
    const T* gradient = top_diff + (plane * g.y.output + row) * g.x.output;
    return Gather<T>(g.x, x, columns, [&](int column) { return gradient[column]; });
  });
}

}  // namespace

template <typename T>
void InterpForward(const InterpGeometry& g, const T* data, T* top) {
  LaunchThreads(Resize<T>, int64_t{g.planes} * g.y.output * g.x.output, g, data, top);
}

template <typename T>
void InterpBackward(const InterpGeometry& g, const T* top_diff, T* data_diff) {
  LaunchThreads(ResizeBack<T>, int64_t{g.planes} * g.y.input * g.x.input, g, top_diff, data_diff);
}

template void InterpForward(const InterpGeometry&, const float*, float*);
template void InterpForward(const InterpGeometry&, const double*, double*);
template void InterpBackward(const InterpGeometry&, const float*, float*);
template void InterpBackward(const InterpGeometry&, const double*, double*);

}  // namespace caffe::dcn::gpu
