// From a region proposal network's maps to its best boxes. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_PROPOSALS_HPP_
#define CAFFE_KERNELS_PROPOSALS_HPP_

#include <vector>

#include "caffe/kernels/anchors.hpp"

namespace caffe::dcn {

struct ProposalRules {
  int min_size, before_nms, after_nms;
  float nms_threshold;
};

template <typename T>
struct Proposal {
  Box<T> box;
  T score;  // the probability of any class but the background
  int anchor;
};

// Best first. The probabilities are (classes, anchors), and the deltas (shapes, 4, height, width).
template <typename T>
std::vector<Proposal<T>> Propose(const Anchors<T>& anchors, const ProposalRules& rules,
                                 const ImageInfo<T>& image, const T* probabilities, int classes,
                                 const T* deltas);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_PROPOSALS_HPP_
