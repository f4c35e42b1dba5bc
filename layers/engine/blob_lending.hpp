#ifndef CAFFE_DCN_ENGINE_BLOB_LENDING_HPP_
#define CAFFE_DCN_ENGINE_BLOB_LENDING_HPP_

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "step.hpp"

namespace caffe::dcn {

class BufferPool;

// Lends each intermediate blob its memory from the step that writes it to the last that reads it.
// The next borrower then finds that memory mapped, and often still in cache.
class BlobLending {
 public:
  BlobLending(const Net<float>& net, const std::vector<Node>& nodes,
              const std::vector<std::string>& keep);

  bool Covers(const Blob<float>* blob) const { return lives_.count(blob); }

  void BeforeForward(const Step& step);
  void AfterForward(const Step& step) const;
  void BeforeBackward(const Step& step);
  void AfterBackward(const Step& step) const;

 private:
  struct Life {
    std::string name;
    const Node *producer, *last_forward;
    const Node* last_backward;  // to read the data, if any does
    const Node* gradient_from;  // the first to write the gradient, if any does
  };

  // Calls visit(blob, life) for each of a step's blobs that is lent.
  template <typename Visit>
  void ForEachBlob(const Step& step, Visit visit) const;

  std::unordered_map<const Blob<float>*, Life> lives_;
  std::shared_ptr<BufferPool> pool_;
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_ENGINE_BLOB_LENDING_HPP_
