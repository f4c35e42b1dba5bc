"""The C++ kernels that Python calls directly. Each releases the GIL while it works."""

from libcpp.vector cimport vector

import numpy as np


cdef extern from "caffe/kernels/box_overlaps.hpp" namespace "caffe::dcn" nogil:
    cdef cppclass Box[T]:
        pass

    void Overlaps[T](const Box[T]* rows, int, const Box[T]* columns, int, T* iou) except +
    vector[int] Best[T](const T* scores, int count, int limit) except +
    vector[int] Suppress[T](const Box[T]* boxes, const vector[int]& order, T, int limit) except +


cdef extern from "caffe/kernels/anchors.hpp" namespace "caffe::dcn" nogil:
    const vector[float] kUsualRatios, kUsualScales

    cdef cppclass Anchors[T]:
        vector[Box[T]] shapes
        void AddShape(int base_size, double ratio, double scale) except +


cdef extern from "caffe/kernels/dense_crf.hpp" namespace "caffe::dcn" nogil:
    cdef cppclass CrfSettings:
        int max_iter
        bint output_probability
        vector[float] pos_w, pos_xy_std, bi_w, bi_xy_std, bi_rgb_std

    cdef struct CrfInputs:
        int labels, height, width
        const float* scores
        const float* image

    void DenseCrf(const CrfSettings&, const CrfInputs&, float* out) except +


cdef extern from "caffe/kernels/image_scaling.hpp" namespace "caffe::dcn" nogil:
    double ImageScale(int height, int width, double short_side, double max_long_side)
    int ScaledSide(int side, double scale)
    int AlignedSide(int side, int align)


USUAL_RATIOS, USUAL_SCALES = tuple(kUsualRatios), tuple(kUsualScales)


def scaled_size(int height, int width, double short_side, double max_long_side):
    cdef double scale = ImageScale(height, width, short_side, max_long_side)
    return ScaledSide(height, scale), ScaledSide(width, scale)


def aligned_side(int side, int align):
    if align < 1:
        raise ValueError(f"align must be at least 1, got {align}")
    return AlignedSide(side, align)


cdef const double[:, ::1] _boxes(boxes):
    array = np.ascontiguousarray(boxes, np.float64)
    if array.ndim != 2 or array.shape[1] != 4:
        raise ValueError(f"boxes must have shape (N, 4), got {array.shape}")
    return array


def iou(first, second):
    cdef const double[:, ::1] a = _boxes(first)
    cdef const double[:, ::1] b = _boxes(second)
    result = np.empty((a.shape[0], b.shape[0]))
    cdef double[:, ::1] out = result
    if result.size:
        with nogil:
            Overlaps[double](
                <const Box[double]*>&a[0, 0], a.shape[0],
                <const Box[double]*>&b[0, 0], b.shape[0], &out[0, 0],
            )
    return result


def nms(boxes, scores, double threshold):
    cdef const double[:, ::1] corners = _boxes(boxes)
    cdef const double[::1] values = np.ascontiguousarray(scores, np.float64)
    cdef int count = corners.shape[0]
    if values.shape[0] != count:
        raise ValueError(f"got {values.shape[0]} scores for {count} boxes")
    cdef vector[int] kept
    if count:
        with nogil:
            kept = Best[double](&values[0], count, count)
            kept = Suppress[double](<const Box[double]*>&corners[0, 0], kept, threshold, count)
    return np.array(kept, np.intp)


def anchor_shapes(base_size, ratios, scales):
    cdef Anchors[float] anchors
    for ratio in ratios or USUAL_RATIOS:
        for scale in scales or USUAL_SCALES:
            anchors.AddShape(base_size, ratio, scale)
    return np.array(<float[:anchors.shapes.size(), :4]><float*>anchors.shapes.data())


def dense_crf(
    const float[:, :, ::1] image, const float[:, :, ::1] scores, max_iter, output_probability, *lists
):
    cdef CrfSettings s
    s.max_iter, s.output_probability = max_iter, output_probability
    s.pos_w, s.pos_xy_std, s.bi_w, s.bi_xy_std, s.bi_rgb_std = lists
    result = np.empty(np.shape(scores), np.float32)
    if not result.size or np.shape(image) != (3, *result.shape[1:]):
        raise ValueError(f"cannot refine scores {result.shape} with an image {np.shape(image)}")
    cdef float[:, :, ::1] out = result
    cdef CrfInputs inputs
    inputs.labels, inputs.height, inputs.width = result.shape
    inputs.scores, inputs.image = &scores[0, 0, 0], &image[0, 0, 0]
    with nogil:
        DenseCrf(s, inputs, &out[0, 0, 0])
    return result
