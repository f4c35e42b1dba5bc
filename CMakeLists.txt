# Stages a copy of the Caffe tree at CAFFE_ROOT, adds the plugin, and builds `caffe` and pycaffe.
# scripts/setup.sh drives this through pip. Caffe's own CMake files are not used: they predate
# today's Boost, Python and OpenCV.
cmake_minimum_required(VERSION 3.22)
project(caffe_dcn LANGUAGES C CXX)

set(CAFFE_ROOT "$ENV{CAFFE_ROOT}" CACHE PATH "A BVLC Caffe tree to read, instead of Debian's")
option(CAFFE_DCN_CUDA "Build for NVIDIA GPUs too, with cuDNN and NCCL" OFF)
option(CAFFE_DCN_WERROR "Treat warnings in our own code as errors" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

include(cmake/dependencies.cmake)
if(NOT CAFFE_ROOT)
  set(CAFFE_ROOT ${PROJECT_BINARY_DIR}/caffe-source)
  execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/setup/get_caffe.sh ${CAFFE_ROOT}
                  COMMAND_ERROR_IS_FATAL ANY)
endif()
if(CAFFE_DCN_CUDA)
  include(cmake/cuda.cmake)
endif()

# Stage. Editing a source of the plugin runs this again.
set(tree ${PROJECT_BINARY_DIR}/caffe)
file(GLOB_RECURSE plugin_inputs CONFIGURE_DEPENDS
     include/* layers/* proto/* python/caffe_dcn/plugin/*.py python/caffe_dcn/plugin/*.patch)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${plugin_inputs})
execute_process(
  COMMAND ${Python_EXECUTABLE} -m caffe_dcn.plugin.stage ${PROJECT_SOURCE_DIR} ${CAFFE_ROOT} ${tree}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/python
  COMMAND_ERROR_IS_FATAL ANY)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(proto ${generated}/caffe/proto)
file(MAKE_DIRECTORY ${proto})
file(TOUCH ${proto}/__init__.py)
add_custom_command(
  OUTPUT ${proto}/caffe.pb.cc ${proto}/caffe.pb.h ${proto}/caffe_pb2.py
  COMMAND protobuf::protoc -I ${tree}/src/caffe/proto --cpp_out ${proto} --python_out ${proto}
          caffe.proto
  DEPENDS ${tree}/src/caffe/proto/caffe.proto
  VERBATIM)
add_custom_target(caffe_proto DEPENDS ${proto}/caffe.pb.h)

add_library(caffe_settings INTERFACE)
add_dependencies(caffe_settings caffe_proto)
target_include_directories(caffe_settings SYSTEM INTERFACE
  ${tree}/include ${generated} ${opencv_include})
target_compile_definitions(caffe_settings INTERFACE
  CAFFE_VERSION=1.0.0 USE_HDF5 USE_LMDB USE_OPENCV BOOST_BIND_GLOBAL_PLACEHOLDERS)
target_link_libraries(caffe_settings INTERFACE
  Boost::filesystem Boost::thread
  hdf5::hdf5 hdf5::hdf5_hl OpenMP::OpenMP_CXX PkgConfig::gflags PkgConfig::libglog PkgConfig::lmdb
  protobuf::libprotobuf ${openblas} ${opencv_libraries})

# Our headers are taken from include/ rather than the staged copy, so that they get warnings too.
add_library(plugin_settings INTERFACE)
target_include_directories(plugin_settings INTERFACE include ${tree}/src/caffe/dcn/kernels)
target_compile_options(plugin_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;$<$<BOOL:${CAFFE_DCN_WERROR}>:-Werror>>")

file(GLOB_RECURSE kernel_sources ${tree}/src/caffe/dcn/kernels/*.cpp)
add_library(kernels STATIC ${kernel_sources})
# The first lets loops with comparisons vectorise; NaN and infinity keep their meaning. The second
# fuses only where we ask, so that a bin's edge rounds to the same cell on every CPU.
target_compile_options(kernels PRIVATE -fno-trapping-math -ffp-contract=off)
target_link_libraries(kernels PRIVATE plugin_settings OpenMP::OpenMP_CXX PkgConfig::libhwy)

file(GLOB_RECURSE plugin_sources ${tree}/src/caffe/dcn/*.cpp)
list(REMOVE_ITEM plugin_sources ${kernel_sources})
add_library(plugin OBJECT ${plugin_sources})
target_link_libraries(plugin PRIVATE plugin_settings caffe_settings PkgConfig::libhwy)
target_precompile_headers(plugin PRIVATE <caffe/layer.hpp>)

# Shared, because a static library would drop the layers' registration.
file(GLOB_RECURSE caffe_sources RELATIVE ${tree}/src/caffe ${tree}/src/caffe/*.cpp)
list(FILTER caffe_sources EXCLUDE REGEX "^(dcn|test)/")
list(TRANSFORM caffe_sources PREPEND ${tree}/src/caffe/)
add_library(caffe SHARED ${caffe_sources} ${proto}/caffe.pb.cc)
target_link_libraries(caffe PUBLIC caffe_settings PRIVATE kernels plugin)
# Most of Caffe's compile time goes on headers, so its sources are compiled many at a time.
set_target_properties(caffe PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 32)
set_source_files_properties(${proto}/caffe.pb.cc ${tree}/src/caffe/layer_factory.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(CAFFE_DCN_CUDA)
  include(cmake/caffe_cuda.cmake)
else()
  target_compile_definitions(caffe_settings INTERFACE CPU_ONLY)
endif()

include(cmake/tools.cmake)
include(cmake/pycaffe.cmake)
include(cmake/package.cmake)

# Python's own way to the kernels, without Caffe.
add_custom_command(
  OUTPUT _kernels.cpp
  COMMAND Python::Interpreter -m cython --cplus -3 -o _kernels.cpp
          ${PROJECT_SOURCE_DIR}/python/caffe_dcn/runtime/_kernels.pyx
  DEPENDS python/caffe_dcn/runtime/_kernels.pyx
  VERBATIM)
Python_add_library(_kernels MODULE WITH_SOABI _kernels.cpp)
target_include_directories(_kernels PRIVATE include)
target_link_libraries(_kernels PRIVATE kernels)

foreach(target caffe _kernels)
  target_compile_options(${target} PRIVATE -w)
endforeach()

# The tests' way to run layers in double precision, which pycaffe lacks.
add_library(layer_probe MODULE tests/support/layer_probe.cpp)
if(NOT SKBUILD_STATE STREQUAL editable)
  set_target_properties(layer_probe PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
target_link_libraries(layer_probe PRIVATE plugin_settings caffe PkgConfig::libhwy)

# Caffe's own tests, which scripts/test_caffe.sh asks for.
file(GLOB caffe_tests ${tree}/src/caffe/test/test_*.cpp)
add_executable(caffe_tests EXCLUDE_FROM_ALL ${caffe_tests} ${tree}/src/gtest/gtest-all.cpp)
target_include_directories(caffe_tests PRIVATE ${tree}/src)
target_compile_options(caffe_tests PRIVATE -w -O0)
target_precompile_headers(caffe_tests PRIVATE <gtest/gtest.h> <caffe/caffe.hpp>)
set_source_files_properties(${tree}/src/gtest/gtest-all.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(caffe_tests PRIVATE caffe)

install(TARGETS caffe LIBRARY DESTINATION caffe)
install(TARGETS _kernels LIBRARY DESTINATION caffe_dcn/runtime)
if(SKBUILD_STATE STREQUAL wheel)  # for `caffe-dcn install`
  install(DIRECTORY include layers proto DESTINATION caffe_dcn/plugin/sources)
endif()
