// Decodes, sorts and suppresses on the device. Suppression takes the ranking a band at a time, so
// its table of overlaps has a fixed size, and later bands cost nothing once enough are kept.
#include <cub/device/device_radix_sort.cuh>

#include "boxes/candidates.hpp"
#include "cuda/launch.cuh"

namespace caffe::dcn::gpu {
namespace {

// A warp holds one bit for each box of a band.
constexpr int kBand = kWarp * kWarp;

template <typename T>
constexpr T kUnranked = -std::numeric_limits<T>::infinity();

template <typename T>
struct Suppression {
  const Box<T>* boxes;  // by anchor
  const T* keys;        // best first
  const int* ranking;   // the anchor of each key
  T threshold;
  int limit;

  int *kept, *kept_count;  // anchors
  bool* survives;          // (kBand): whether no box of an earlier band suppresses it
  unsigned* overlaps;      // (kBand, kWarp): bits of the later boxes that each would suppress
};

template <typename T>
__global__ void Decide(const Candidates<T> candidates, Box<T>* boxes, T* keys, int* anchors) {
  const int64_t i = ThreadIndex();
  if (i >= candidates.count()) return;
  const T score = candidates.Decide(i, boxes[i]);
  keys[i] = score != score ? kUnranked<T> : std::max(score, std::numeric_limits<T>::lowest());
  anchors[i] = i;
}

// A warp for each place of the band.
template <typename T>
__global__ void CompareBand(const Suppression<T> s, const Range band) {
  const int place = ThreadIndex() / kWarp, lane = threadIdx.x % kWarp, kept = *s.kept_count;
  if (kept == s.limit) return;
  const auto is_ranked = [&](int i) {
    return i < band.size() && s.keys[band.begin + i] > kUnranked<T>;
  };
  const auto ranked = [&](int i) { return s.boxes[s.ranking[band.begin + i]]; };

  bool survives = is_ranked(place);
  const Box<T> box = survives ? ranked(place) : Box<T>{};
  for (int first = 0; first < kept && survives; first += kWarp) {
    const int i = first + lane;
    survives = !__ballot_sync(kWholeWarp, i < kept && IoU(box, s.boxes[s.kept[i]]) > s.threshold);
  }
  if (lane == 0) s.survives[place] = survives;
  if (!survives) return;

  unsigned own_word = 0;
  for (int word = place / kWarp; word * kWarp < band.size(); ++word) {
    const int other = word * kWarp + lane;
    const bool hit = other > place && is_ranked(other) && IoU(ranked(other), box) > s.threshold;
    const unsigned bits = __ballot_sync(kWholeWarp, hit);
    if (word == lane) own_word = bits;
  }
  s.overlaps[place * kWarp + lane] = own_word;
}

// The serial part, on one warp: keeps the best box left, and strikes out those that it overlaps.
template <typename T>
__global__ void ResolveBand(const Suppression<T> s, const Range band) {
  const int lane = threadIdx.x;
  if (lane >= kWarp) return;
  int kept = *s.kept_count;
  if (kept == s.limit) return;
  unsigned left = 0;
  for (int word = 0; word < kWarp; ++word) {
    const unsigned bits = __ballot_sync(kWholeWarp, s.survives[word * kWarp + lane]);
    if (word == lane) left = bits;
  }
  for (; kept < s.limit; ++kept) {
    const int word = __ffs(__ballot_sync(kWholeWarp, left != 0)) - 1;
    if (word < 0) break;
    const int place = word * kWarp + __ffs(__shfl_sync(kWholeWarp, left, word)) - 1;
    if (lane == word) {
      s.kept[kept] = s.ranking[band.begin + place];
      left &= left - 1;
    }
    left &= ~s.overlaps[place * kWarp + lane];
  }
  if (lane == 0) *s.kept_count = kept;
}

template <typename T>
__global__ void WriteKept(const Candidates<T> candidates, const Suppression<T> s,
                          const ProposalTops<T> top) {
  const int64_t row = ThreadIndex();
  if (row < *s.kept_count) candidates.Write(s.kept[row], s.boxes[s.kept[row]], top, row);
}

// Radix sort is stable, so ties go to the lower anchor.
template <typename T>
void SortDown(const T* keys, T* sorted_keys, const int* values, int* sorted_values, int count) {
  size_t bytes = 0;
  const auto sort = [&](void* workspace) {
    Check(cub::DeviceRadixSort::SortPairsDescending(workspace, bytes, keys, sorted_keys, values,
                                                    sorted_values, count));
  };
  sort(nullptr);  // only measures
  sort(DeviceArray<char>(std::max<size_t>(bytes, 1)).get());
}

}  // namespace

template <typename T>
int Propose(const Anchors<T>& anchors, const ProposalRules& rules, const ProposalInputs<T>& in,
            const ProposalTops<T>& top) {
  const int count = anchors.count(), ranked = std::min(rules.before_nms, count);
  const int limit = std::min(rules.after_nms, ranked);
  const DeviceArray<Box<T>> shapes(anchors.per_cell()), boxes(count);
  const DeviceArray<T> keys(count), sorted_keys(count);
  const DeviceArray<int> numbers(count), ranking(count), kept(limit), kept_count(1);
  const DeviceArray<bool> survives(kBand);
  const DeviceArray<unsigned> overlaps(kBand * kWarp);
  Check(cudaMemcpyAsync(shapes.get(), anchors.shapes.data(), anchors.per_cell() * sizeof(Box<T>),
                        cudaMemcpyHostToDevice, nullptr));

  const Candidates<T> candidates(anchors, shapes.get(), rules, in);
  LaunchThreads(Decide<T>, count, candidates, boxes.get(), keys.get(), numbers.get());
  SortDown(keys.get(), sorted_keys.get(), numbers.get(), ranking.get(), count);

  const Suppression<T> suppression{
      boxes.get(), sorted_keys.get(), ranking.get(),  T(rules.nms_threshold), limit,
      kept.get(),  kept_count.get(),  survives.get(), overlaps.get()};
  Clear(kept_count.get(), 1);
  for (int first = 0; first < ranked; first += kBand) {
    const Range band{first, std::min(first + kBand, ranked)};
    LaunchThreads(CompareBand<T>, kBand * kWarp, suppression, band);
    LaunchThreads(ResolveBand<T>, kWarp, suppression, band);
  }
  LaunchThreads(WriteKept<T>, limit, candidates, suppression, top);

  int rows;
  Check(cudaMemcpy(&rows, kept_count.get(), sizeof(rows), cudaMemcpyDeviceToHost));
  return rows;
}

template int Propose(const Anchors<float>&, const ProposalRules&, const ProposalInputs<float>&,
                     const ProposalTops<float>&);
template int Propose(const Anchors<double>&, const ProposalRules&, const ProposalInputs<double>&,
                     const ProposalTops<double>&);

}  // namespace caffe::dcn::gpu
