#include "caffe/dcn/text_files.hpp"

#include <fcntl.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/text_format.h>
#include <unistd.h>

#include <cstring>

#include "caffe/dcn/errors.hpp"

namespace caffe::dcn {
namespace {

struct FirstError : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int /*column*/, const std::string& problem) override {
#else
  void RecordError(int line, int /*column*/, absl::string_view problem) override {
#endif
    if (text.empty()) text = Concat(", line ", line + 1, ": ", problem);
  }

  std::string text;
};

}  // namespace

void SkipByteOrderMark(int descriptor) {
  char start[3];
  if (pread(descriptor, start, 3, 0) == 3 && !std::memcmp(start, "\xEF\xBB\xBF", 3)) {
    lseek(descriptor, 3, SEEK_SET);
  }
}

std::string WhyNotParsed(const std::string& path, google::protobuf::Message* message) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK);
  if (descriptor < 0) return "";
  SkipByteOrderMark(descriptor);
  google::protobuf::io::FileInputStream file(descriptor);
  file.SetCloseOnDelete(true);
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.Parse(&file, message);
  return error.text;
}

}  // namespace caffe::dcn
