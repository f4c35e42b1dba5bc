// The one convention for boxes, and the rules that go with it.
#ifndef CAFFE_KERNELS_BOXES_HPP_
#define CAFFE_KERNELS_BOXES_HPP_

#include <algorithm>
#include <array>
#include <cmath>

#include "caffe/kernels/host_device.hpp"

namespace caffe::dcn {

// Pixels count from 0 and both ends belong to the box, so x1 == x2 is one pixel wide.
template <typename T>
struct Box {
  T x1, y1, x2, y2;

  static constexpr Box Read(const T* values) {
    return {values[0], values[1], values[2], values[3]};
  }
  constexpr void Write(T* values) const {
    values[0] = x1, values[1] = y1, values[2] = x2, values[3] = y2;
  }

  constexpr T width() const { return x2 - x1 + 1; }
  constexpr T height() const { return y2 - y1 + 1; }
  constexpr T area() const { return width() * height(); }
  constexpr T centre_x() const { return x1 + (width() - 1) / 2; }
  constexpr T centre_y() const { return y1 + (height() - 1) / 2; }

  constexpr Box Moved(T dx, T dy) const { return {x1 + dx, y1 + dy, x2 + dx, y2 + dy}; }
  // What py-faster-rcnn's decoding gives, in which zero deltas do not return the reference.
  constexpr Box PixelLarger() const { return {x1, y1, x2 + 1, y2 + 1}; }
  constexpr Box Mirrored(T image_width) const {
    return {image_width - 1 - x2, y1, image_width - 1 - x1, y2};
  }
  // It is the outer edges of the pixels that scale.
  constexpr Box Scaled(T sx, T sy) const {
    return {x1 * sx, y1 * sy, (x2 + 1) * sx - 1, (y2 + 1) * sy - 1};
  }
  constexpr Box Clipped(T image_height, T image_width) const {
    const auto clip = [](T value, T size) { return std::max(std::min(value, size - 1), T(0)); };
    return {clip(x1, image_width), clip(y1, image_height), clip(x2, image_width),
            clip(y2, image_height)};
  }
};

// 0 if either box is reversed or not a number.
template <typename T>
[[gnu::always_inline]] constexpr T IoU(const Box<T>& a, const Box<T>& b) {
  const T width = (a.x2 < b.x2 ? a.x2 : b.x2) - (a.x1 > b.x1 ? a.x1 : b.x1) + 1;
  const T height = (a.y2 < b.y2 ? a.y2 : b.y2) - (a.y1 > b.y1 ? a.y1 : b.y1) + 1;
  const T shared = width * height;
  const T iou = shared / (a.area() + b.area() - shared);
  return (width > 0) & (height > 0) & (iou > 0) ? iou : T(0);
}

// dx and dy in units of the reference's size, then the logarithms of the two size ratios.
template <typename T>
using Deltas = std::array<T, 4>;

template <typename T>
Deltas<T> Encode(const Box<T>& reference, const Box<T>& target) {
  return {(target.centre_x() - reference.centre_x()) / reference.width(),
          (target.centre_y() - reference.centre_y()) / reference.height(),
          std::log(target.width() / reference.width()),
          std::log(target.height() / reference.height())};
}

template <typename T>
DCN_HOST_DEVICE Box<T> Decode(const Box<T>& reference, const Deltas<T>& deltas) {
  // A side grows at most a thousandfold, so that a diverging network still gives finite boxes.
  const auto reach = [](T side, T delta) {
    return (side * std::exp(std::min(delta, T(6.9))) - 1) / 2;
  };
  const T x = reference.centre_x() + deltas[0] * reference.width();
  const T y = reference.centre_y() + deltas[1] * reference.height();
  const T dx = reach(reference.width(), deltas[2]), dy = reach(reference.height(), deltas[3]);
  return {x - dx, y - dy, x + dx, y + dy};
}

// The loss on deltas: quadratic within 1 / sigma^2 of zero, and linear beyond.
template <typename T>
struct SmoothL1 {
  T sigma2 = 1;

  DCN_HOST_DEVICE T Value(T z) const {
    return std::abs(z) * sigma2 < 1 ? sigma2 * z * z / 2 : std::abs(z) - T(0.5) / sigma2;
  }
  constexpr T Slope(T z) const { return std::clamp(sigma2 * z, T(-1), T(1)); }
};

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_BOXES_HPP_
