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
  // The candidates end in the objects themselves.
  bool with_objects = false;
};

// The classes in gt_boxes of regions that are neither objects nor background.
constexpr int kDifficult = -1, kCrowd = -2;

template <typename T>
struct Objects {
  std::vector<Box<T>> boxes;
  std::vector<int> labels;
  // No background overlaps one of the first as it would an object, or lies mostly in a crowd.
  std::vector<Box<T>> difficult, crowds;
};

constexpr int kBackground = -1;

struct Sampled {
  int candidate;
  int object;  // the best fit, or kBackground
};

// A random draw, objects first. It is short if there are too few candidates.
template <typename T>
std::vector<Sampled> SampleBoxes(const std::vector<Box<T>>& candidates, const Objects<T>& objects,
                                 const SamplingRules& rules, uint32_t seed);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_BOX_SAMPLING_HPP_
