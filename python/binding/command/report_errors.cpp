// Part of each of Caffe's small tools, whose main functions catch nothing.
#include <cstdio>
#include <cstdlib>
#include <exception>

namespace {

[[noreturn]] void Report() {
  try {
    if (const auto error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "Error: %s\n", error.what());
    std::_Exit(1);
  } catch (...) {
  }
  std::abort();
}

[[maybe_unused]] const auto kPrevious = std::set_terminate(Report);

}  // namespace
