// Makes Caffe's CHECK and LOG(FATAL) throw. glog would abort, and take a Python session with it.
#ifndef CAFFE_DCN_CHECKS_HPP_
#define CAFFE_DCN_CHECKS_HPP_

#include <glog/logging.h>

#include <cstring>
#include <sstream>
#include <stdexcept>

namespace caffe::dcn {

// pycaffe raises it as a ValueError.
struct FailedCheck : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

// Collects a message, and throws it at the end of the statement.
class CheckMessage {
 public:
  CheckMessage(const char* file, int line) : file_(file), line_(line) {}

  template <typename Comparison>
  CheckMessage(const char* file, int line, const Comparison& failed) : CheckMessage(file, line) {
    text_ << "Check failed: " << *failed.str_ << " ";
  }

  [[noreturn]] ~CheckMessage() noexcept(false) {
    const char* slash = std::strrchr(file_, '/');
    text_ << " [" << (slash ? slash + 1 : file_) << ":" << line_ << "]";
    throw FailedCheck(text_.str());
  }

  std::ostream& stream() { return text_; }

 private:
  const char* file_;
  int line_;
  std::ostringstream text_;
};

}  // namespace caffe::dcn

#undef COMPACT_GOOGLE_LOG_FATAL
#define COMPACT_GOOGLE_LOG_FATAL ::caffe::dcn::CheckMessage(__FILE__, __LINE__)
#undef CHECK_OP
#define CHECK_OP(name, op, a, b) CHECK_OP_LOG(name, op, a, b, ::caffe::dcn::CheckMessage)

#endif  // CAFFE_DCN_CHECKS_HPP_
