// Pooling over regions of interest, on plain NCHW arrays. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_ROI_POOLING_HPP_
#define CAFFE_KERNELS_ROI_POOLING_HPP_

namespace caffe::dcn {

enum class RoiPooling { kMax, kAverage, kDeformable };

struct RoiGeometry {
  RoiPooling kind = RoiPooling::kMax;
  int batch = 0, height = 0, width = 0;
  int rois = 0;
  int outputs = 0, pooled_height = 0, pooled_width = 0;
  int group_size = 1;  // each output has group_size^2 position-sensitive maps; 1 for kMax
  float spatial_scale = 1;

  // For kDeformable.
  int samples = 1;  // per bin and axis
  int offset_classes = 1;
  int part_size = 0;
  float offset_scale = 0;

  constexpr int channels() const { return outputs * group_size * group_size; }
  constexpr int pixels() const { return height * width; }
  constexpr int bins() const { return pooled_height * pooled_width; }
};

template <typename T>
struct RoiInputs {
  const T* data;    // (batch, channels, height, width)
  const T* rois;    // (rois, {image, x1, y1, x2, y2}); each image index must be valid
  const T* offset;  // (rois, offset_classes, {dx, dy}, part_size, part_size), optional
};

// The top is (rois, outputs, pooled_height, pooled_width). T is float or double.
template <typename T>
void RoiPoolingForward(const RoiGeometry& geometry, const RoiInputs<T>& in, T* top);

// Overwrites each gradient whose pointer is set. Results do not depend on the thread count.
template <typename T>
void RoiPoolingBackward(const RoiGeometry& geometry, const RoiInputs<T>& in, const T* top_diff,
                        T* data_diff, T* offset_diff);

// The same on device pointers. Atomics sum the gradients, so their last bits do not repeat.
namespace gpu {

template <typename T>
void RoiPoolingForward(const RoiGeometry& geometry, const RoiInputs<T>& in, T* top);

template <typename T>
void RoiPoolingBackward(const RoiGeometry& geometry, const RoiInputs<T>& in, const T* top_diff,
                        T* data_diff, T* offset_diff);

}  // namespace gpu
}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_ROI_POOLING_HPP_
