#include "caffe/kernels/box_sampling.hpp"

#include <algorithm>
#include <iterator>
#include <random>

#include "caffe/kernels/box_overlaps.hpp"

namespace caffe::dcn {

template <typename T>
std::vector<Sampled> SampleBoxes(const std::vector<Box<T>>& candidates,
                                 const std::vector<Box<T>>& objects, const SamplingRules& rules,
                                 uint32_t seed) {
  const int count = candidates.size();
  if (count == 0) return {};
  std::vector<T> iou(objects.size() * count), best_iou(count);
  Overlaps(objects.data(), objects.size(), candidates.data(), count, iou.data());

  std::vector<int> best_object(count);
  std::vector<char> rescued(count);
  for (size_t object = 0; object < objects.size(); ++object) {
    const T* row = &iou[object * count];
    const T highest = rules.rescue_best ? *std::max_element(row, row + count) : 0;
    for (int i = 0; i < count; ++i) {
      if (row[i] > best_iou[i]) best_iou[i] = row[i], best_object[i] = object;
      rescued[i] |= highest > 0 && row[i] == highest;
    }
  }

  std::vector<Sampled> foreground, background;
  for (int i = 0; i < count; ++i) {
    if (rescued[i] || best_iou[i] >= rules.foreground) {
      foreground.push_back({i, best_object[i]});
    } else if (objects.empty() ||
               (best_iou[i] >= rules.background_low && best_iou[i] < rules.background_high)) {
      background.push_back({i, kBackground});
    }
  }

  std::mt19937 random(seed);
  std::vector<Sampled> drawn;
  std::sample(foreground.begin(), foreground.end(), std::back_inserter(drawn),
              rules.most_foreground, random);
  std::sample(background.begin(), background.end(), std::back_inserter(drawn),
              rules.most - int(drawn.size()), random);
  return drawn;
}

template std::vector<Sampled> SampleBoxes(const std::vector<Box<float>>&,
                                          const std::vector<Box<float>>&, const SamplingRules&,
                                          uint32_t);
template std::vector<Sampled> SampleBoxes(const std::vector<Box<double>>&,
                                          const std::vector<Box<double>>&, const SamplingRules&,
                                          uint32_t);

}  // namespace caffe::dcn
