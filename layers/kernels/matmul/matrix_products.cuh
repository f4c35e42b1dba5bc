// Batches of row-major matrix products, on cuBLAS.
#ifndef CAFFE_KERNELS_MATRIX_PRODUCTS_CUH_
#define CAFFE_KERNELS_MATRIX_PRODUCTS_CUH_

#include <cublas_v2.h>

#include <type_traits>

#include "caffe/kernels/switches.hpp"
#include "cuda/runtime.cuh"

namespace caffe::dcn::gpu {

inline void Check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(std::string("cuBLAS: ") + cublasGetStatusString(status));
  }
}

using Cublas = LibraryObject<cublasHandle_t, cublasCreate, cublasDestroy, cublasStatus_t, Check>;

template <typename T>
struct Matrices {
  T* first;
  int rows, columns;
  int pitch;       // from one row to the next
  int64_t stride;  // from one matrix to the next
  bool transposed = false;

  Matrices Transposed() const { return {first, columns, rows, pitch, stride, !transposed}; }
};

// c = a * b for `count` triples, or c += a * b.
template <typename T>
void Multiply(int count, Matrices<T> a, Matrices<T> b, Matrices<T> c, bool accumulate = false) {
  constexpr bool kDouble = std::is_same_v<T, double>;
  const cudaDataType type = kDouble ? CUDA_R_64F : CUDA_R_32F;
  const cublasComputeType_t precision = kDouble      ? CUBLAS_COMPUTE_64F
                                        : Tf32IsOn() ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                     : CUBLAS_COMPUTE_32F;
  const cublasHandle_t handle = OfThisThread<Cublas>();
  const auto form = [](Matrices<T> m) { return m.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const T one = 1, kept = accumulate;
  // cuBLAS is column-major, so it is asked for the transpose: c' = b' * a'.
  if (count == 1) {
    Check(cublasGemmEx(handle, form(b), form(a), c.columns, c.rows, a.columns, &one, b.first, type,
                       b.pitch, a.first, type, a.pitch, &kept, c.first, type, c.pitch, precision,
                       CUBLAS_GEMM_DEFAULT));
  } else {
    Check(cublasGemmStridedBatchedEx(handle, form(b), form(a), c.columns, c.rows, a.columns, &one,
                                     b.first, type, b.pitch, b.stride, a.first, type, a.pitch,
                                     a.stride, &kept, c.first, type, c.pitch, c.stride, count,
                                     precision, CUBLAS_GEMM_DEFAULT));
  }
}

}  // namespace caffe::dcn::gpu

#endif  // CAFFE_KERNELS_MATRIX_PRODUCTS_CUH_
