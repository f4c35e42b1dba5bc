// Which anchors or proposals a training step learns from. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_BOX_SAMPLING_HPP_
#define CAFFE_KERNELS_BOX_SAMPLING_HPP_

#include <cstdint>
#include <vector>

#include "caffe/kernels/boxes.hpp"

namespace caffe::dcn {

struct SamplingRules {
  // A candidate's best IoU makes it an object from `foreground` up, and background within
  // [background_low, background_high). In an image without objects, all are background.
  float foreground, background_low, background_high;
  // So is each candidate that fits some object best, if it overlaps it at all.
  bool rescue_best;
  int most, most_foreground;
};

constexpr int kBackground = -1;

struct Sampled {
  int candidate;
  int object;  // the best fit, or kBackground
};

// A random draw, objects first. It is short if there are too few candidates.
template <typename T>
std::vector<Sampled> SampleBoxes(const std::vector<Box<T>>& candidates,
                                 const std::vector<Box<T>>& objects, const SamplingRules& rules,
                                 uint32_t seed);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_BOX_SAMPLING_HPP_
