#include "caffe/kernels/box_sampling.hpp"

#include <algorithm>
#include <iterator>
#include <random>

#include "caffe/kernels/box_overlaps.hpp"

namespace caffe::dcn {
namespace {

constexpr size_t kObjectsAtOnce = 64;  // bounds the table of overlaps

// Calls visit(index of a box, its overlaps with the first `count` candidates).
template <typename T, typename Visit>
void ForEachOverlaps(const std::vector<Box<T>>& boxes, const Box<T>* candidates, int count,
                     Visit visit) {
  std::vector<T> iou(std::min(boxes.size(), kObjectsAtOnce) * count);
  for (size_t first = 0; count && first < boxes.size(); first += kObjectsAtOnce) {
    const size_t rows = std::min(kObjectsAtOnce, boxes.size() - first);
    Overlaps(&boxes[first], rows, candidates, count, iou.data());
    for (size_t row = 0; row < rows; ++row) visit(first + row, &iou[row * count]);
  }
}

}  // namespace

template <typename T>
std::vector<Sampled> SampleBoxes(const std::vector<Box<T>>& candidates, const Objects<T>& objects,
                                 const SamplingRules& rules, uint32_t seed) {
  const int count = candidates.size() - (rules.with_objects ? objects.boxes.size() : 0);
  std::vector<T> best_iou(count);
  std::vector<int> best_object(count);
  std::vector<char> rescued(count), ignored(count);
  ForEachOverlaps(objects.boxes, candidates.data(), count, [&](int object, const T* iou) {
    const T highest = rules.rescue_best ? *std::max_element(iou, iou + count) : 0;
    for (int i = 0; i < count; ++i) {
      if (iou[i] > best_iou[i]) best_iou[i] = iou[i], best_object[i] = object;
      rescued[i] |= highest > 0 && iou[i] == highest;
    }
  });
  ForEachOverlaps(objects.difficult, candidates.data(), count, [&](int, const T* iou) {
    for (int i = 0; i < count; ++i) ignored[i] |= iou[i] >= rules.background_high;
  });
  ForEachOverlaps(objects.crowds, candidates.data(), count, [&](int crowd, const T* iou) {
    for (int i = 0; i < count; ++i) {
      const T area = candidates[i].area();
      const T shared = iou[i] * (area + objects.crowds[crowd].area()) / (1 + iou[i]);
      ignored[i] |= iou[i] >= rules.background_high || 2 * shared >= area;
    }
  });

  std::vector<Sampled> foreground, background;
  for (int i = 0; i < count; ++i) {
    const bool in_range =
        best_iou[i] >= rules.background_low && best_iou[i] < rules.background_high;
    if (rescued[i] || best_iou[i] >= rules.foreground) {
      foreground.push_back({i, best_object[i]});
    } else if (!ignored[i] && (objects.boxes.empty() || in_range)) {
      background.push_back({i, kBackground});
    }
  }
  for (int i = count; i < int(candidates.size()); ++i) foreground.push_back({i, i - count});

  std::mt19937 random(seed);
  std::vector<Sampled> drawn;
  std::sample(foreground.begin(), foreground.end(), std::back_inserter(drawn),
              rules.most_foreground, random);
  std::sample(background.begin(), background.end(), std::back_inserter(drawn),
              rules.most - int(drawn.size()), random);
  return drawn;
}

template std::vector<Sampled> SampleBoxes(const std::vector<Box<float>>&, const Objects<float>&,
                                          const SamplingRules&, uint32_t);
template std::vector<Sampled> SampleBoxes(const std::vector<Box<double>>&, const Objects<double>&,
                                          const SamplingRules&, uint32_t);

}  // namespace caffe::dcn
