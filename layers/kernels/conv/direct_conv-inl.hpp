// The three passes of any convolution, and plain matrix products, as jobs of a TiledProduct.
#if defined(CAFFE_KERNELS_DIRECT_CONV_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_DIRECT_CONV_INL_HPP_
#undef CAFFE_KERNELS_DIRECT_CONV_INL_HPP_
#else
#define CAFFE_KERNELS_DIRECT_CONV_INL_HPP_
#endif

#include <algorithm>

#include "caffe/kernels/convolution.hpp"
#include "conv/patches-inl.hpp"
#include "matmul/tiled_product-inl.hpp"
#include "simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// The arrays of a convolution, cut by image and weight group. A slice is image * groups + group.
struct ConvSlices {
  explicit ConvSlices(const ConvGeometry& g)
      : patches(g),
        groups(g.groups),
        outputs(g.outputs_per_group()),
        filter(g.channels_per_group() * g.taps()),
        pixels(g.output_pixels()),
        data_size(size_t(g.channels_per_group()) * g.input_pixels()),
        top_size(size_t(outputs) * pixels) {}

  Patches patches;
  int groups, outputs, filter, pixels;
  size_t data_size, top_size;
};

// top = weights * patches
struct ForwardJob {
  const ConvSlices& s;
  const float *data, *weight;
  const Epilogue& epilogue;
  float* top;

  Strided<const float> Left(int slice, int /*term*/) const {
    return {weight + size_t(slice % s.groups) * s.outputs * s.filter, s.filter};
  }
  void Pack(int slice, int /*term*/, Range depth, Range pixels, float* tile, float*) const {
    const float* image = data + slice * s.data_size;
    if (s.patches.pointwise()) return PackRowsOf({image, s.pixels}, depth, pixels, tile);
    s.patches.Gather(image, depth, pixels, {tile, kTileColumns});
  }
  size_t Index(int slice, int row, Range pixels) const {
    return slice * s.top_size + size_t(row) * s.pixels + pixels.begin;
  }
  HWY_INLINE void Expect(int slice, Range rows, Range pixels) const {
    for (int row = rows.begin; row < rows.end; ++row) {
      Prefetch(top + Index(slice, row, pixels), pixels.size());
      if (epilogue.addend) Prefetch(epilogue.addend + Index(slice, row, pixels), pixels.size());
    }
  }
  void Finish(int slice, Range rows, Range pixels, const float* sums) const {
    const int first_output = slice % s.groups * s.outputs;
    for (int row = rows.begin; row < rows.end; ++row, sums += kTileColumns) {
      FinishRun(epilogue, first_output + row, sums, pixels.size(), top, Index(slice, row, pixels));
    }
  }
};

// The patches' gradient = transposed weights * top_diff, added up where the patches came from.
struct DataGradientJob {
  const ConvSlices& s;
  const float* top_diff;
  MatrixOutput if_pointwise;
  Strided<const float> left = {};

  Strided<const float> Left(int slice, int /*term*/) const {
    return {left[slice % s.groups * s.filter], left.stride};
  }
  void Pack(int slice, int /*term*/, Range depth, Range pixels, float* tile, float*) const {
    PackRowsOf({top_diff + slice * s.top_size, s.pixels}, depth, pixels, tile);
  }
  HWY_INLINE void Expect(int slice, Range rows, Range pixels) const {
    if (s.patches.pointwise()) if_pointwise.Expect(slice, rows, pixels);
  }
  void Finish(int slice, Range rows, Range pixels, const float* sums) const {
    if (s.patches.pointwise()) return if_pointwise.Finish(slice, rows, pixels, sums);
    s.patches.ScatterAdd({sums, kTileColumns}, rows, pixels,
                         if_pointwise.out.values + slice * s.data_size);
  }
};

// weight_diff += top_diff * transposed patches, summed over the images
struct WeightGradientJob : MatrixOutput {
  const ConvSlices& s;
  const float *data, *top_diff;

  Strided<const float> Left(int group, int image) const {
    return {top_diff + (image * s.groups + group) * s.top_size, s.pixels};
  }
  void Pack(int group, int image, Range pixels, Range rows, float* tile, float* spare) const {
    const float* own = data + (image * s.groups + group) * s.data_size;
    if (s.patches.pointwise()) return PackColumnsOf({own, s.pixels}, pixels, rows, tile);
    const int stride = RoundUp(pixels.size(), kFloats);
    s.patches.Gather(own, rows, pixels, {spare, stride});
    PackColumnsOf({spare, stride}, {0, pixels.size()}, {0, rows.size()}, tile);
  }
};

struct MatrixJob : MatrixOutput {
  const MatrixProduct& p;
  Strided<const float> left;

  Strided<const float> Left(int /*task*/, int /*term*/) const { return left; }
  void Pack(int /*task*/, int /*term*/, Range depth, Range columns, float* tile, float*) const {
    if (p.b.transposed) return PackColumnsOf({p.b.values, p.depth}, depth, columns, tile);
    PackRowsOf({p.b.values, p.columns}, depth, columns, tile);
  }
};

inline void DirectForward(const ConvGeometry& g, const float* data, const float* weight,
                          const Epilogue& epilogue, float* top) {
  const ConvSlices s(g);
  RunProduct({g.batch * g.groups, 1, s.outputs, s.pixels, s.filter},
             ForwardJob{s, data, weight, epilogue, top});
}

inline void DirectDataGradient(const ConvGeometry& g, const float* top_diff, const float* weight,
                               float* data_diff) {
  const ConvSlices s(g);
  const bool scatters = !s.patches.pointwise();
  if (scatters) {
    const size_t plane = g.input_pixels();
#pragma omp parallel for
    for (int i = 0; i < g.batch * g.channels; ++i) std::fill_n(data_diff + i * plane, plane, 0.f);
  }
  RunTransposedProduct(
      {g.batch * g.groups, 1, s.filter, s.pixels, s.outputs, scatters ? g.taps() : 0}, weight,
      g.groups, DataGradientJob{s, top_diff, {{data_diff, s.pixels}, s.filter, false}});
}

inline void DirectWeightGradient(const ConvGeometry& g, const float* data, const float* top_diff,
                                 float* weight_diff) {
  const ConvSlices s(g);
  RunProduct({g.groups, g.batch, s.outputs, s.filter, s.pixels},
             WeightGradientJob{{{weight_diff, s.filter}, s.outputs, true}, s, data, top_diff});
}

inline void DirectProduct(const MatrixProduct& p) {
  const ProductShape shape{1, 1, p.rows, p.columns, p.depth};
  const MatrixJob job{{{p.c, p.columns}, p.rows, p.accumulate}, p, {p.a.values, p.depth}};
  p.a.transposed ? RunTransposedProduct(shape, p.a.values, 1, job) : RunProduct(shape, job);
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
