# Enables CUDA. Gives `cuda_settings`, an interface target for our kernels, and `use_nvidia`.
set(CAFFE_DCN_CUDA_ARCH all-major CACHE STRING "nvcc's -arch: native, all-major or such as sm_90")

# nvcc knows its own architectures, where an older CMake does not.
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
string(APPEND CMAKE_CUDA_FLAGS " -arch=${CAFFE_DCN_CUDA_ARCH} -Xfatbin=-compress-all")

add_library(cuda_settings INTERFACE)
# As on the CPU, only what we ask is fused, so that a bin's edge rounds to the same cell.
target_compile_options(cuda_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-fmad=false>")

# NVIDIA's wheels supply what a toolkit lacks, and name their libraries only with a version.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
  OUTPUT_VARIABLE nvidia_packages ERROR_QUIET)
list(TRANSFORM nvidia_packages APPEND /*)
if(nvidia_packages)
  file(GLOB nvidia_wheels ${nvidia_packages})
endif()
string(REGEX MATCH "^[0-9]+" cuda_major ${CMAKE_CUDA_COMPILER_VERSION})

# Adds one of NVIDIA's libraries to an interface target.
function(use_nvidia target name header soname)
  set(places HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES}
             PATHS ${nvidia_wheels} PATH_SUFFIXES include lib NO_CACHE REQUIRED)
  find_path(folder ${header} ${places})
  find_library(library NAMES ${name} lib${name}.so.${soname} ${places})
  target_include_directories(${target} SYSTEM INTERFACE ${folder})
  target_link_libraries(${target} INTERFACE ${library})
  cmake_path(GET library PARENT_PATH library_folder)
  set(${name}_headers ${folder} PARENT_SCOPE)
  set(nvidia_library_folders ${nvidia_library_folders} ${library_folder} PARENT_SCOPE)
endfunction()
