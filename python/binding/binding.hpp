// The parts of `caffe._caffe`. It has the interface of Caffe's own, without Boost.Python, which a
// distribution builds for one interpreter only.
#ifndef CAFFE_DCN_BINDING_HPP_
#define CAFFE_DCN_BINDING_HPP_

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>
#include <pybind11/stl_bind.h>

#include "caffe/net.hpp"

PYBIND11_DECLARE_HOLDER_TYPE(T, boost::shared_ptr<T>)

namespace caffe::binding {

namespace py = pybind11;

using Path = std::filesystem::path;
using Blobs = vector<shared_ptr<Blob<float>>>;
using Layers = vector<shared_ptr<Layer<float>>>;

void DefineBlobs(py::module_& module);
void DefineLayers(py::module_& module);
void DefineNets(py::module_& module);
void DefineSolvers(py::module_& module);

}  // namespace caffe::binding

// Python changes a layer's list of blobs in place, and takes the length of a net's layers often.
PYBIND11_MAKE_OPAQUE(caffe::binding::Blobs)
PYBIND11_MAKE_OPAQUE(caffe::binding::Layers)

#endif  // CAFFE_DCN_BINDING_HPP_
