// cuBLAS's column-major products as plain loops, with its rules for sizes.
#pragma once

#include "cuda_runtime.h"

enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_INVALID_VALUE };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cublasComputeType_t { CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_COMPUTE_64F };
enum { CUBLAS_GEMM_DEFAULT };
using cublasHandle_t = void*;

inline const char* cublasGetStatusString(cublasStatus_t) { return "invalid value"; }
inline cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return *handle = handle, CUBLAS_STATUS_SUCCESS;
}
inline cublasStatus_t cublasDestroy(cublasHandle_t) { return CUBLAS_STATUS_SUCCESS; }

template <typename T>
cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k,
                                          const T* alpha, const T* a, cudaDataType, int lda,
                                          int64_t stride_a, const T* b, cudaDataType, int ldb,
                                          int64_t stride_b, const T* beta, T* c, cudaDataType type,
                                          int ldc, int64_t stride_c, int count,
                                          cublasComputeType_t precision, int) {
  const bool is_double = sizeof(T) == 8;
  if (lda < (op_a ? k : m) || ldb < (op_b ? n : k) || ldc < m ||
      (type == CUDA_R_64F) != is_double || (precision == CUBLAS_COMPUTE_64F) != is_double) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  for (int64_t matrix = 0; matrix < count; ++matrix) {
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t i = 0; i < m; ++i) {
        double sum = 0;
        for (int64_t p = 0; p < k; ++p) {
          sum += a[matrix * stride_a + (op_a ? p + i * lda : i + p * lda)] *
                 b[matrix * stride_b + (op_b ? j + p * ldb : p + j * ldb)];
        }
        T& out = c[matrix * stride_c + i + j * ldc];
        out = *alpha * sum + (*beta ? *beta * out : 0);
      }
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const T* alpha, const T* a, cudaDataType type_a,
                            int lda, const T* b, cudaDataType type_b, int ldb, const T* beta, T* c,
                            cudaDataType type_c, int ldc, cublasComputeType_t precision,
                            int algorithm) {
  return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b,
                                    type_b, ldb, 0, beta, c, type_c, ldc, 0, 1, precision,
                                    algorithm);
}
