#ifndef CAFFE_KERNELS_ANCHORS_HPP_
#define CAFFE_KERNELS_ANCHORS_HPP_

#include <cmath>
#include <vector>

#include "caffe/kernels/boxes.hpp"

namespace caffe::dcn {

// Faster R-CNN's, for a layer that names none.
inline const std::vector<float> kUsualRatios = {0.5, 1, 2}, kUsualScales = {8, 16, 32};

// The reference boxes of a feature map are numbered as the network's outputs are laid out: by
// shape, then row, then column.
struct AnchorGrid {
  int stride = 16;
  int height = 0, width = 0;

  constexpr int cells() const { return height * width; }
  constexpr int Row(int anchor) const { return anchor % cells() / width; }
  constexpr int Column(int anchor) const { return anchor % width; }
  // Where one of an anchor's four deltas lies in a map of (shapes, 4, height, width).
  constexpr int DeltaIndex(int anchor, int delta) const {
    return (anchor / cells() * 4 + delta) * cells() + anchor % cells();
  }
  template <typename T>
  constexpr Box<T> Place(const Box<T>* shapes, int anchor) const {
    return shapes[anchor / cells()].Moved(T(Column(anchor)) * stride, T(Row(anchor)) * stride);
  }
};

template <typename T>
struct Anchors : AnchorGrid {
  std::vector<Box<T>> shapes;  // those of the first cell

  // Each ratio first gets a box of whole pixels with about the base's area.
  void AddShape(int base_size, double ratio, double scale) {
    const double w = std::nearbyint(std::sqrt(double(base_size) * base_size / ratio));
    const double h = std::nearbyint(w * ratio);
    const double centre = (base_size - 1) / 2.0, dx = (scale * w - 1) / 2, dy = (scale * h - 1) / 2;
    shapes.push_back({T(centre - dx), T(centre - dy), T(centre + dx), T(centre + dy)});
  }

  int per_cell() const { return shapes.size(); }
  int count() const { return per_cell() * cells(); }
  Box<T> operator[](int anchor) const { return Place(shapes.data(), anchor); }
};

// The network's input, and how much the photo was enlarged to make it.
template <typename T>
struct ImageInfo {
  T height, width, scale;
};

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_ANCHORS_HPP_
