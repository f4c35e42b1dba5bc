"""What Caffe's own Makefile and CMake files need for the plugin and for today's libraries."""

from collections.abc import Iterator

from caffe_dcn.plugin.blocks import Edit, insert, modernise

_KERNELS = "src/caffe/dcn/kernels"
# As in our own CMake files, which say why.
_KERNEL_FLAGS = "-O3 -fno-trapping-math -ffp-contract=off"
_NVCC_FLAGS = "-std=c++17 --expt-relaxed-constexpr -fmad=false"
_NEEDS = "caffe-dcn's data layer needs USE_LMDB and USE_OPENCV"


def _makefile() -> Iterator[Edit]:
    yield insert(
        "Makefile",
        r"\n(?=# Automatic dependency generation)",
        f"ifneq ($(USE_LMDB)$(USE_OPENCV),11)\n$(error {_NEEDS})\nendif\n"
        f"INCLUDE_DIRS += {_KERNELS} $(wildcard /usr/include/opencv4 /usr/local/include/opencv4)\n"
        "INCLUDE_DIRS += $(wildcard $(CUDA_INCLUDE_DIR)/cccl)\n"
        "LIBRARIES += hwy opencv_imgcodecs\n"
        "CXXFLAGS += -std=c++17 -fopenmp\n"
        "LINKFLAGS += -std=c++17 -fopenmp\n"
        f"NVCCFLAGS += {_NVCC_FLAGS}\n"
        f"$(BUILD_DIR)/{_KERNELS}/%.o: CXXFLAGS += {_KERNEL_FLAGS}",
        required=False,
    )
    yield modernise("Makefile", "opencv_highgui ", "")


def _cmake() -> Iterator[Edit]:
    yield modernise("CMakeLists.txt", r"required\(VERSION 2\.[\d.]*\)", "required(VERSION 3.10)")
    yield insert(
        "CMakeLists.txt",
        r"include\(cmake/Dependencies\.cmake\)\n",
        f'if(NOT USE_LMDB OR NOT USE_OPENCV)\n  message(FATAL_ERROR "{_NEEDS}")\nendif()\n'
        "set(CMAKE_CXX_STANDARD 17)\n"
        "find_package(OpenMP REQUIRED)\n"
        "find_package(PkgConfig REQUIRED)\n"
        "pkg_check_modules(HWY REQUIRED libhwy)\n"
        "list(APPEND Caffe_COMPILE_OPTIONS PRIVATE ${OpenMP_CXX_FLAGS} ${HWY_CFLAGS_OTHER})\n"
        f"list(APPEND Caffe_INCLUDE_DIRS PRIVATE ${{PROJECT_SOURCE_DIR}}/{_KERNELS})\n"
        "list(APPEND Caffe_INCLUDE_DIRS PRIVATE ${HWY_INCLUDE_DIRS})\n"
        "list(APPEND Caffe_LINKER_LIBS PRIVATE ${OpenMP_CXX_LIBRARIES} ${HWY_LINK_LIBRARIES})\n"
        "if(HAVE_CUDA)\n"
        "  list(APPEND Caffe_INCLUDE_DIRS PUBLIC ${CUDA_TOOLKIT_INCLUDE}/cccl)\n"
        f"  list(APPEND CUDA_NVCC_FLAGS {_NVCC_FLAGS})\n"
        "endif()",
        required=False,
    )
    yield insert(
        "src/caffe/CMakeLists.txt",
        r"add_library\(caffe \$\{srcs\}\)\n",
        f"file(GLOB_RECURSE dcn_kernels ${{PROJECT_SOURCE_DIR}}/{_KERNELS}/*.cpp)\n"
        f'set_source_files_properties(${{dcn_kernels}} PROPERTIES COMPILE_FLAGS "{_KERNEL_FLAGS}")',
        required=False,
    )
    dependencies = "cmake/Dependencies.cmake"
    # Boost.Python is now named as in python311.
    yield modernise(
        dependencies, r'"python-py\$\{boost_py_version\}"', '"python${boost_py_version}"'
    )
    yield modernise(dependencies, r"Boost_PYTHON-PY\$", "Boost_PYTHON$")
    yield modernise(dependencies, "core highgui imgproc imgcodecs", "core imgproc imgcodecs")
    yield modernise("cmake/Cuda.cmake", r"INCLUDE\}/cudnn\.h ", "INCLUDE}/cudnn_version.h ")
    known = r'known_gpu_archs "20 21\(20\) 30 35 50 60 61"'
    yield modernise("cmake/Cuda.cmake", known, 'known_gpu_archs "75 80 86 89 90"')


def _sources() -> Iterator[Edit]:
    io = "src/caffe/util/io.cpp"
    yield modernise(io, r"(SetTotalBytesLimit\(\w+), \d+\)", r"\1)")
    example = "examples/cpp_classification/classification.cpp"
    for path in (
        io,
        "src/caffe/layers/window_data_layer.cpp",
        "src/caffe/test/test_io.cpp",
        example,
    ):
        yield modernise(path, r"CV_LOAD_IMAGE_", "cv::IMREAD_")
        # Caffe only reads images; highgui would bring in a whole GUI toolkit.
        yield modernise(path, r"#include <opencv2/highgui/highgui_c.h>", "")
        yield modernise(path, r"opencv2/highgui/highgui.hpp", "opencv2/imgcodecs.hpp")


def build_edits() -> list[Edit]:
    return [*_makefile(), *_cmake(), *_sources()]
