// Part of the `caffe` command, which links no Python. When a network has a Python layer, the
// command starts again inside the interpreter. Networks are made before anything is trained or
// written.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <system_error>

#include "caffe/layer_factory.hpp"

namespace caffe {
namespace {

constexpr char kProgram[] =
    "import sys, caffe, caffe._command; sys.exit(caffe._command.main(sys.argv[1:]))";

shared_ptr<Layer<float>> StartPython(const LayerParameter& /*layer*/) {
  // That of the environment which this command is installed in.
  const auto beside = std::filesystem::read_symlink("/proc/self/exe").replace_filename(DCN_PYTHON);
  vector<string> words{exists(beside) ? beside.string() : DCN_PYTHON, "-P", "-c", kProgram};
  std::ifstream command_line("/proc/self/cmdline");
  for (string word; std::getline(command_line, word, '\0');) words.push_back(word);
  vector<char*> arguments;
  for (string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  LOG(INFO) << "Starting again in " << words[0] << ", for the Python layers";
  execvp(arguments[0], arguments.data());
  throw std::system_error(errno, std::generic_category(), "Python layers need " + words[0]);
}

const LayerRegisterer<float> kStandIn("Python", StartPython);

}  // namespace
}  // namespace caffe
