// Cutting work into even shares.
#ifndef CAFFE_KERNELS_PARTITION_HPP_
#define CAFFE_KERNELS_PARTITION_HPP_

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace caffe::dcn {

constexpr int DivideUp(int value, int divisor) { return value / divisor + (value % divisor > 0); }
constexpr int RoundUp(int value, int multiple) { return DivideUp(value, multiple) * multiple; }

// Shares that keep all threads equally busy when each of `items` is cut into that many.
constexpr int EvenShares(int threads, int items) { return threads / std::gcd(threads, items); }

// The integers in [begin, end).
struct Range {
  int begin, end;

  constexpr int size() const { return end - begin; }

  // One of `parts` consecutive shares, whose sizes differ by at most one.
  constexpr Range Share(int part, int parts) const {
    const auto edge = [&](int64_t i) { return begin + static_cast<int>(i * size() / parts); };
    return {edge(part), edge(part + 1)};
  }

  // From units of `size` to single elements, of which there are `count`.
  Range Times(int size, int count) const {
    return {begin * size, static_cast<int>(std::min<int64_t>(int64_t{end} * size, count))};
  }

  Range Within(Range bounds) const {
    const int first = std::max(begin, bounds.begin);
    return {first, std::max(first, std::min(end, bounds.end))};
  }
};

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_PARTITION_HPP_
