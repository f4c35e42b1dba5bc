// CUB's stable sort, on the host.
#pragma once

#include <algorithm>
#include <numeric>

#include "cuda_runtime.h"

namespace cub::DeviceRadixSort {

template <typename Key>
cudaError_t SortPairsDescending(void* workspace, size_t& bytes, const Key* keys, Key* sorted_keys,
                                const int* values, int* sorted_values, int count) {
  if (!workspace) return bytes = count * sizeof(int), cudaSuccess;
  int* order = static_cast<int*>(workspace);
  std::iota(order, order + count, 0);
  std::stable_sort(order, order + count, [&](int a, int b) { return keys[a] > keys[b]; });
  for (int i = 0; i < count; ++i)
    sorted_keys[i] = keys[order[i]], sorted_values[i] = values[order[i]];
  return cudaSuccess;
}

}  // namespace cub::DeviceRadixSort
