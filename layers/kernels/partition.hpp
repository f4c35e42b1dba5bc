// Cutting work into even shares.
#ifndef CAFFE_KERNELS_PARTITION_HPP_
#define CAFFE_KERNELS_PARTITION_HPP_

#include <algorithm>
#include <cstdint>

namespace caffe::dcn {

constexpr int DivideUp(int value, int divisor) { return value / divisor + (value % divisor > 0); }
constexpr int RoundUp(int value, int multiple) { return DivideUp(value, multiple) * multiple; }

// The integers in [begin, end).
struct Range {
  int begin, end;

  int size() const { return end - begin; }

  // One of `parts` consecutive shares, whose sizes differ by at most one.
  Range Share(int part, int parts) const {
    const auto edge = [&](int64_t i) { return begin + static_cast<int>(i * size() / parts); };
    return {edge(part), edge(part + 1)};
  }

  Range Within(Range bounds) const {
    const int first = std::max(begin, bounds.begin);
    return {first, std::max(first, std::min(end, bounds.end))};
  }
};

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_PARTITION_HPP_
