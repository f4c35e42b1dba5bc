# Adds Caffe's CUDA sources and ours to the `caffe` library.
use_nvidia(caffe_settings cudart cuda_runtime.h ${cuda_major})
use_nvidia(caffe_settings cublas cublas_v2.h ${cuda_major})
use_nvidia(caffe_settings curand curand.h 10)
use_nvidia(caffe_settings cudnn cudnn.h 9)
use_nvidia(caffe_settings nccl nccl.h 2)
target_compile_definitions(caffe_settings INTERFACE USE_CUDNN USE_NCCL)
# One of Caffe's C++ files includes Thrust, which CUDA 13 moved.
target_include_directories(caffe_settings SYSTEM INTERFACE ${cudart_headers}/cccl)
# CMake leaves out folders within the project, such as those of the wheels in .venv.
set_property(TARGET caffe APPEND PROPERTY INSTALL_RPATH ${nvidia_library_folders})

file(GLOB_RECURSE cuda_kernel_sources ${tree}/src/caffe/dcn/kernels/*.cu)
add_library(cuda_kernels OBJECT ${cuda_kernel_sources})
target_link_libraries(cuda_kernels PRIVATE plugin_settings cuda_settings caffe_settings)

# Compiled as one, since nvcc reads the headers again for every file and architecture.
file(GLOB_RECURSE caffe_cuda_sources ${tree}/src/caffe/*.cu)
list(FILTER caffe_cuda_sources EXCLUDE REGEX "/src/caffe/(dcn|test)/")
list(TRANSFORM caffe_cuda_sources REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" includes ${caffe_cuda_sources})
file(CONFIGURE OUTPUT ${generated}/caffe_kernels.cu CONTENT "${includes}" @ONLY)
target_sources(caffe PRIVATE ${generated}/caffe_kernels.cu)
target_compile_options(caffe PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--threads=0>)
target_link_libraries(caffe PRIVATE cuda_kernels)
