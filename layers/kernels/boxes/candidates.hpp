// What each anchor proposes, on the CPU and the GPU alike.
#ifndef CAFFE_KERNELS_CANDIDATES_HPP_
#define CAFFE_KERNELS_CANDIDATES_HPP_

#include <cmath>
#include <cstdint>
#include <limits>

#include "caffe/kernels/proposals.hpp"

namespace caffe::dcn {

template <typename T>
class Candidates {
 public:
  // `shapes` are the anchors' own, or a copy where the kernel can read them.
  Candidates(const Anchors<T>& anchors, const Box<T>* shapes, const ProposalRules& rules,
             const ProposalInputs<T>& in)
      : grid_(anchors),
        shapes_(shapes),
        in_(in),
        count_(anchors.count()),
        py_faster_rcnn_(rules.py_faster_rcnn),
        rows_(py_faster_rcnn_ ? grid_.height : WholeCells(in.image.height)),
        columns_(py_faster_rcnn_ ? grid_.width : WholeCells(in.image.width)),
        least_side_(rules.min_size * in.image.scale) {}

  constexpr int count() const { return count_; }

  // Returns the score, or NaN if the anchor proposes nothing.
  DCN_HOST_DEVICE T Decide(int anchor, Box<T>& box) const {
    constexpr T kNothing = std::numeric_limits<T>::quiet_NaN();
    if (grid_.Row(anchor) >= rows_ || grid_.Column(anchor) >= columns_) return kNothing;
    Deltas<T> own;
    for (int k = 0; k < 4; ++k) own[k] = in_.deltas[grid_.DeltaIndex(anchor, k)];
    box = Decode(grid_.Place(shapes_, anchor), own);
    box = (py_faster_rcnn_ ? box.PixelLarger() : box).Clipped(in_.image.height, in_.image.width);
    return box.width() >= least_side_ && box.height() >= least_side_ ? Score(anchor) : kNothing;
  }

  DCN_HOST_DEVICE void Write(int anchor, const Box<T>& box, const ProposalTops<T>& top,
                             int64_t row) const {
    top.rois[5 * row] = 0;
    box.Write(top.rois + 5 * row + 1);
    if (top.scores) top.scores[row] = Score(anchor);
    for (int label = 0; top.probabilities && label < in_.classes; ++label) {
      top.probabilities[row * in_.classes + label] = Probability(anchor, label);
    }
  }

 private:
  // As in the authors' release, a cell that is only partly on the image proposes nothing.
  T WholeCells(T side) const { return std::max<T>(1, std::floor(side / grid_.stride)); }

  constexpr T Probability(int anchor, int64_t label) const {
    return in_.probabilities[label * count_ + anchor];
  }
  constexpr T Score(int anchor) const {
    T score = 0;
    for (int label = 1; label < in_.classes; ++label) score += Probability(anchor, label);
    return score;
  }

  AnchorGrid grid_;
  const Box<T>* shapes_;
  ProposalInputs<T> in_;
  int count_;
  bool py_faster_rcnn_;
  T rows_, columns_, least_side_;
};

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_CANDIDATES_HPP_
