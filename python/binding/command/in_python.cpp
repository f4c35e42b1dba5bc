// `caffe._command`: Caffe's tools/caffe.cpp as a function.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <string>
#include <vector>

int CaffeMain(int argc, char** argv);

PYBIND11_MODULE(_command, module) {
  // As paths, the words keep bytes that are not UTF-8.
  module.def("main", [](const std::vector<std::filesystem::path>& words) {
    std::vector<char*> arguments;
    for (const auto& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
    arguments.push_back(nullptr);
    return CaffeMain(words.size(), arguments.data());
  });
}
