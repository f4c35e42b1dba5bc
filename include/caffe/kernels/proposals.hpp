// From a region proposal network's maps to its best boxes. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_PROPOSALS_HPP_
#define CAFFE_KERNELS_PROPOSALS_HPP_

#include "caffe/kernels/anchors.hpp"

namespace caffe::dcn {

struct ProposalRules {
  int min_size, before_nms, after_nms;
  float nms_threshold;
  bool py_faster_rcnn;  // see ProposalParameter
};

template <typename T>
struct ProposalInputs {
  const T* probabilities;  // (classes, anchors)
  const T* deltas;         // (shapes, 4, height, width)
  int classes;
  ImageInfo<T> image;
};

// Each has room for after_nms rows, or one for every anchor. The last two are optional.
template <typename T>
struct ProposalTops {
  T* rois;           // (rows, {0, x1, y1, x2, y2})
  T* scores;         // the probability of any class but the background
  T* probabilities;  // (rows, classes)
};

// Writes the rows, best first, and returns their number.
template <typename T>
int Propose(const Anchors<T>& anchors, const ProposalRules& rules, const ProposalInputs<T>& in,
            const ProposalTops<T>& top);

namespace gpu {

// Only that number comes back from the device.
template <typename T>
int Propose(const Anchors<T>& anchors, const ProposalRules& rules, const ProposalInputs<T>& in,
            const ProposalTops<T>& top);

}  // namespace gpu
}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_PROPOSALS_HPP_
