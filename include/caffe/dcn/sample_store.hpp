#ifndef CAFFE_DCN_SAMPLE_STORE_HPP_
#define CAFFE_DCN_SAMPLE_STORE_HPP_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "caffe/proto/caffe.pb.h"

struct MDB_env;
struct MDB_txn;

namespace caffe::dcn {

// The ImageSample records of an LMDB, by position, for any number of threads at once.
// Caffe's own reader only goes forwards, which rules out shuffling. Throws on failure.
class SampleStore {
 public:
  explicit SampleStore(const std::string& path);

  size_t size() const { return records_.size(); }
  ImageSample Read(size_t index) const;

 private:
  std::unique_ptr<MDB_env, void (*)(MDB_env*)> environment_;
  std::unique_ptr<MDB_txn, void (*)(MDB_txn*)> transaction_;
  std::vector<std::string_view> records_;  // in the memory map, which the transaction pins
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_SAMPLE_STORE_HPP_
