// Marks the rules that CPU and CUDA kernels share. A constexpr function needs no mark.
#ifndef CAFFE_KERNELS_HOST_DEVICE_HPP_
#define CAFFE_KERNELS_HOST_DEVICE_HPP_

#ifndef __CUDACC__
#define DCN_HOST_DEVICE
#elif defined(__CUDACC_RELAXED_CONSTEXPR__)
#define DCN_HOST_DEVICE __host__ __device__
#else
#error "nvcc needs --expt-relaxed-constexpr, or kernels cannot call std::min and its like"
#endif

#endif  // CAFFE_KERNELS_HOST_DEVICE_HPP_
