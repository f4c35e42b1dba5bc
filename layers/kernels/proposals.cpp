#include "caffe/kernels/proposals.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "caffe/kernels/box_overlaps.hpp"

namespace caffe::dcn {

template <typename T>
std::vector<Proposal<T>> Propose(const Anchors<T>& anchors, const ProposalRules& rules,
                                 const ImageInfo<T>& image, const T* probabilities, int classes,
                                 const T* deltas) {
  // As in the authors' release, a cell that is only partly on the image proposes nothing.
  const auto whole_cells = [&](T side) {
    return std::max<T>(1, std::floor(side / anchors.stride));
  };
  const T rows = whole_cells(image.height), columns = whole_cells(image.width);
  const T least = rules.min_size * image.scale;

  const int count = anchors.count();
  std::vector<Box<T>> boxes(count);
  std::vector<T> scores(count, std::numeric_limits<T>::quiet_NaN());  // which Best leaves out
#pragma omp parallel for
  for (int i = 0; i < count; ++i) {
    if (anchors.Row(i) >= rows || anchors.Column(i) >= columns) continue;
    Deltas<T> own;
    for (int k = 0; k < 4; ++k) own[k] = deltas[anchors.DeltaIndex(i, k)];
    boxes[i] = Decode(anchors[i], own).Clipped(image.height, image.width);
    if (!(boxes[i].width() >= least && boxes[i].height() >= least)) continue;
    scores[i] = 0;
    for (size_t label = 1; label < size_t(classes); ++label) {
      scores[i] += probabilities[label * count + i];
    }
  }

  const std::vector<int> best = Best(scores.data(), count, rules.before_nms);
  std::vector<Proposal<T>> proposals;
  for (const int i : Suppress(boxes.data(), best, T(rules.nms_threshold), rules.after_nms)) {
    proposals.push_back({boxes[i], scores[i], i});
  }
  return proposals;
}

template std::vector<Proposal<float>> Propose(const Anchors<float>&, const ProposalRules&,
                                              const ImageInfo<float>&, const float*, int,
                                              const float*);
template std::vector<Proposal<double>> Propose(const Anchors<double>&, const ProposalRules&,
                                               const ImageInfo<double>&, const double*, int,
                                               const double*);

}  // namespace caffe::dcn
