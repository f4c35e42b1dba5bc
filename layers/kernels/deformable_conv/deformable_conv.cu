// Deformable convolution as columns times weights. The pixels of the whole batch are the rows of
// one product, cut into as few pieces as keep the columns within a limit.
#include "caffe/kernels/deformable_conv.hpp"
#include "cuda/channels_last.cuh"
#include "deformable_conv/deformable_columns.cuh"
#include "matmul/matrix_products.cuh"

// The tests lower it, so that small cases come in pieces too.
#ifndef DCN_MAX_COLUMN_BYTES
#define DCN_MAX_COLUMN_BYTES (256 << 20)
#endif

namespace caffe::dcn::gpu {
namespace {

constexpr int kPackBytes = 16;

// Without atomics on whole packs, single channels are what keeps a warp's atomics side by side.
template <typename T>
bool HasPackedAtomics() {
  int major;
  Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, CurrentDevice()));
  return std::is_same_v<T, float> && major >= 9;
}

// Several blocks to a channel, as there may be few channels.
template <typename T>
__global__ void SumChannels(RowLayout layout, const T* planes, T* sums) {
  const int channel = blockIdx.x % layout.channels, shares = gridDim.x / layout.channels;
  const Range rows = layout.rows.Share(blockIdx.x / layout.channels, shares);
  T sum = 0;
  for (unsigned row = rows.begin + threadIdx.x; row < unsigned(rows.end); row += kBlockThreads) {
    const int64_t plane = int64_t{row / layout.pixels} * layout.channels + channel;
    sum += planes[plane * layout.pixels + row % layout.pixels];
  }
  AddBlockSum(sum, sums + channel);
}

// The channels-last operands, and the buffers of one piece.
template <typename T>
class Workspace {
 public:
  Workspace(const ConvGeometry& g, const ConvOperands<const T>& in)
      : g_(g),
        in_(in),
        rows_{0, g.batch * g.output_pixels()},
        depth_(g.channels_per_group() * g.taps()),
        pieces_(DivideUp(rows_.size(), MaxPieceRows(g))),
        data_(Count(DataLayout())),
        weight_(Count(WeightLayout())),
        columns_(int64_t{DivideUp(rows_.size(), pieces_)} * g.groups * depth_),
        top_(int64_t{DivideUp(rows_.size(), pieces_)} * g.outputs) {
    ToRows(DataLayout(), in.data, data_.get());
    ToRows(WeightLayout(), in.weight, weight_.get());
  }

  void Forward(T* top) const {
    for (int piece = 0; piece < pieces_; ++piece) {
      const Range rows = rows_.Share(piece, pieces_);
      FillColumns(rows);
      Multiply(g_.groups, Columns(rows), Filters(weight_).Transposed(), Top(rows));
      ToPlanes(TopLayout(rows), top_.get(), top, in_.bias);
    }
  }

  void Backward(const T* top_diff, const ConvOperands<T>& diff) const {
    const DeviceArray<T> data_diff(diff.data ? Count(DataLayout()) : 0);
    const DeviceArray<T> weight_diff(diff.weight ? Count(WeightLayout()) : 0);
    if (diff.data) Clear(data_diff.get(), Count(DataLayout()));
    for (int piece = 0; piece < pieces_; ++piece) {
      const Range rows = rows_.Share(piece, pieces_);
      ToRows(TopLayout(rows), top_diff, top_.get());
      if (diff.data || diff.offset || diff.mask) {
        Multiply(g_.groups, Top(rows), Filters(weight_), Columns(rows));
        Differentiate(rows, {data_diff.get(), diff.offset, diff.mask, diff.weight, nullptr});
      } else {
        FillColumns(rows);
      }
      if (diff.weight) {
        Multiply(g_.groups, Top(rows).Transposed(), Columns(rows), Filters(weight_diff), piece > 0);
      }
    }
    if (diff.data) ToPlanes(DataLayout(), data_diff.get(), diff.data);
    if (diff.weight) AddToPlanes(WeightLayout(), weight_diff.get(), diff.weight);
  }

 private:
  static constexpr int kWide = kPackBytes / sizeof(T);

  static int MaxPieceRows(const ConvGeometry& g) {
    const int64_t row = int64_t{g.channels} * g.taps();
    if (row > INT_MAX) throw std::length_error("too many channels times taps for cuBLAS");
    return std::max<int64_t>(DCN_MAX_COLUMN_BYTES / sizeof(T) / (row + g.outputs), 1);
  }

  static int64_t Count(const RowLayout& it) { return int64_t{it.rows.size()} * it.channels; }

  RowLayout DataLayout() const {
    return {g_.channels, g_.input_pixels(), {0, g_.batch * g_.input_pixels()}};
  }
  // Each filter is an image of its taps.
  RowLayout WeightLayout() const {
    return {g_.channels_per_group(), g_.taps(), {0, g_.outputs * g_.taps()}};
  }
  RowLayout TopLayout(Range rows) const { return {g_.outputs, g_.output_pixels(), rows}; }

  // These have one matrix for each group.
  Matrices<T> Columns(Range rows) const {
    return {columns_.get(), rows.size(), depth_, g_.groups * depth_, depth_};
  }
  Matrices<T> Top(Range rows) const {
    return {top_.get(), rows.size(), g_.outputs_per_group(), g_.outputs, g_.outputs_per_group()};
  }
  Matrices<T> Filters(const DeviceArray<T>& array) const {
    const int outputs = g_.outputs_per_group();
    return {array.get(), outputs, depth_, depth_, int64_t{outputs} * depth_};
  }

  // A pack may not straddle either kind of group.
  bool PacksFit() const {
    return g_.channels_per_group() % kWide == 0 && g_.channels_per_deformable_group() % kWide == 0;
  }

  void FillColumns(Range rows) const {
    const ColumnGrid grid(g_, rows, PacksFit() ? kWide : 1);
    LaunchBlocks(PacksFit() ? SampleColumns<T, kWide> : SampleColumns<T, 1>, grid.blocks(), grid,
                 data_.get(), in_.offset, in_.mask, columns_.get());
  }

  void Differentiate(Range rows, const ConvOperands<T>& diff) const {
    const bool wide = PacksFit() && (!diff.data || HasPackedAtomics<T>());
    const ColumnGrid grid(g_, rows, wide ? kWide : 1);
    LaunchBlocks(wide ? DifferentiateColumns<T, kWide> : DifferentiateColumns<T, 1>, grid.blocks(),
                 grid, data_.get(), in_.offset, in_.mask, columns_.get(), diff);
  }

  const ConvGeometry g_;
  const ConvOperands<const T> in_;
  const Range rows_;
  const int depth_, pieces_;
  const DeviceArray<T> data_, weight_, columns_, top_;
};

}  // namespace

template <typename T>
void DeformableConvForward(const ConvGeometry& g, const ConvOperands<const T>& in, T* top) {
  Workspace<T>(g, in).Forward(top);
}

template <typename T>
void DeformableConvBackward(const ConvGeometry& g, const ConvOperands<const T>& in,
                            const T* top_diff, const ConvOperands<T>& diff) {
  if (diff.data || diff.offset || diff.mask || diff.weight) {
    Workspace<T>(g, in).Backward(top_diff, diff);
  }
  if (diff.bias) {
    const RowLayout top{g.outputs, g.output_pixels(), {0, g.batch * g.output_pixels()}};
    const int64_t shares = DivideUp(top.rows.size(), 16 * kBlockThreads);
    LaunchBlocks(SumChannels<T>, shares * g.outputs, top, top_diff, diff.bias);
  }
}

template void DeformableConvForward(const ConvGeometry&, const ConvOperands<const float>&, float*);
template void DeformableConvForward(const ConvGeometry&, const ConvOperands<const double>&,
                                    double*);
template void DeformableConvBackward(const ConvGeometry&, const ConvOperands<const float>&,
                                     const float*, const ConvOperands<float>&);
template void DeformableConvBackward(const ConvGeometry&, const ConvOperands<const double>&,
                                     const double*, const ConvOperands<double>&);

}  // namespace caffe::dcn::gpu
