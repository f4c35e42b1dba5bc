// What Caffe's reader of prototxts lacks.
#ifndef CAFFE_DCN_TEXT_FILES_HPP_
#define CAFFE_DCN_TEXT_FILES_HPP_

#include <google/protobuf/message.h>

#include <string>

namespace caffe::dcn {

// Windows editors start a file with one.
void SkipByteOrderMark(int descriptor);

// The first error, with its line, which protobuf otherwise only logs.
std::string WhyNotParsed(const std::string& path, google::protobuf::Message* message);

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_TEXT_FILES_HPP_
