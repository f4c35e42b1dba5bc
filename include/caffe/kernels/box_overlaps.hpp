// Many boxes against many. T is float or double. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_BOX_OVERLAPS_HPP_
#define CAFFE_KERNELS_BOX_OVERLAPS_HPP_

#include <vector>

#include "caffe/kernels/boxes.hpp"

namespace caffe::dcn {

// Fills iou, of shape (rows, columns).
template <typename T>
void Overlaps(const Box<T>* row_boxes, int rows, const Box<T>* column_boxes, int columns, T* iou);

// The indices of the `limit` highest scores, best first. Ties go to the lower index, and a NaN is
// left out.
template <typename T>
std::vector<int> Best(const T* scores, int count, int limit);

// Non-maximum suppression: visits the boxes that `order` names, and drops each whose IoU with a
// kept one is above the threshold, until `limit` are kept.
template <typename T>
std::vector<int> Suppress(const Box<T>* boxes, const std::vector<int>& order, T threshold,
                          int limit);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_BOX_OVERLAPS_HPP_
