#include "blob_lending.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "buffer_pool.hpp"
#include "caffe/dcn/errors.hpp"

namespace caffe::dcn {
namespace {

enum Reads { kNothing = 0, kBottoms = 1, kTops = 2 };

// Layers that overwrite their tops and their bottoms' gradients, and keep nothing in either from
// one pass to the next, with what their backward pass reads. Any other layer's blobs stay as usual.
const std::map<string, int> kBorrowers = {
    {"AnchorTarget", kNothing},
    {"BatchNorm", kNothing},
    {"Concat", kNothing},
    {"Convolution", kBottoms},
    {"Crop", kNothing},
    {"Deconvolution", kBottoms},
    {"DeformableConvolution", kBottoms},
    {"DeformablePSROIPooling", kBottoms},
    {"Dropout", kNothing},
    {"Eltwise", kBottoms | kTops},
    {"InnerProduct", kBottoms},
    {"Interp", kNothing},
    {"PSROIPooling", kBottoms},
    {"Pooling", kBottoms},
    {"ROIPooling", kBottoms},
    {"ReLU", kBottoms},
    {"Scale", kBottoms},
    {"SmoothL1Loss", kBottoms},
    {"Softmax", kTops},
    {"SoftmaxWithLoss", kBottoms},
    {"Split", kNothing},
};

bool Borrows(const Node& n) {
  const string type = n.layer.type();
  // These two forms share memory with their tops instead.
  if (type == "Concat" && n.bottom.size() == 1) return false;
  if (type == "SoftmaxWithLoss" && n.top.size() > 1) return false;
  return kBorrowers.count(type);
}

int BackwardReads(const Node& n) {
  if (!n.needs_backward || n.op == Op::kAffine || n.op == Op::kSum) return kNothing;
  return kBorrowers.at(n.layer.type());
}

bool Within(const Step& step, const Node* n) { return n >= step.begin() && n < step.end(); }

// Never made: it derives only to swap a blob's memory, which Blob offers no way to do.
struct BlobMemory : Blob<float> {
  using Part = shared_ptr<SyncedMemory> Blob<float>::*;
  static constexpr Part kData = &BlobMemory::data_, kDiff = &BlobMemory::diff_;

  static void Borrow(Blob<float>& blob, Part part, BufferPool& pool) {
    if (blob.count() == 0) return;
    (blob.*part).reset();
    blob.*part = pool.Lend(blob.count() * sizeof(float));
    blob.*& BlobMemory::capacity_ = blob.count();  // so that growing it reallocates
  }

  // Leaves memory that is allocated, as zeros, only if someone reads it after all.
  static void GiveBack(Blob<float>& blob, Part part) {
    (blob.*part).reset(new SyncedMemory(blob.*&BlobMemory::capacity_ * sizeof(float)));
  }
};

}  // namespace

BlobLending::BlobLending(const Net<float>& net, const vector<Node>& nodes,
                         const vector<string>& keep)
    : pool_(std::make_shared<BufferPool>()) {
  std::set<const Blob<float>*> kept(net.output_blobs().begin(), net.output_blobs().end());
  for (const string& name : keep) {
    if (!net.has_blob(name)) throw std::invalid_argument("the network has no blob '" + name + "'");
    kept.insert(net.blob_by_name(name).get());
  }
  for (const Node& n : nodes) {
    if (!Borrows(n)) kept.insert(n.bottom.begin(), n.bottom.end());
    for (size_t i = 0; i < n.top.size(); ++i) {
      // A split's top costs nothing once its bottom is kept.
      const bool is_free = n.op == Op::kSplit && kept.count(n.bottom[0]);
      if (!Borrows(n) || n.layer.loss(i) || is_free) kept.insert(n.top[i]);
    }
  }

  for (size_t i = 0; i < net.blobs().size(); ++i) {
    const Blob<float>* blob = net.blobs()[i].get();
    if (!kept.count(blob)) lives_[blob] = {net.blob_names()[i], nullptr, nullptr, nullptr};
  }
  for (const Node& n : nodes) {
    for (const Reads side : {kBottoms, kTops}) {
      for (const Blob<float>* blob : side == kTops ? n.top : n.bottom) {
        if (!Covers(blob)) continue;
        Life& life = lives_.at(blob);
        if (!life.producer) life.producer = &n;
        life.last_forward = &n;
        if (!life.last_backward && BackwardReads(n) & side) life.last_backward = &n;
      }
    }
  }
}

template <typename Visit>
void BlobLending::ForEachBlob(const Step& step, Visit visit) const {
  std::set<Blob<float>*> seen;
  for (const Node& n : step) {
    for (const auto* blobs : {&n.bottom, &n.top}) {
      for (Blob<float>* blob : *blobs) {
        if (Covers(blob) && seen.insert(blob).second) visit(*blob, lives_.at(blob));
      }
    }
  }
}

void BlobLending::BeforeForward(const Step& step) {
  ForEachBlob(step, [&](Blob<float>& blob, const Life& life) {
    if (!Within(step, life.producer)) {
      Require(blob.count() == 0 || blob.data()->head() != SyncedMemory::UNINITIALIZED,
              step.begin()->layer.layer_param(), "its input '", life.name,
              "' has given up its memory; start earlier, or name it in reuse_memory");
    } else if (&blob != step.unwritten() && life.producer->layer.type() != string("Split")) {
      BlobMemory::Borrow(blob, BlobMemory::kData, *pool_);
    }
  });
}

void BlobLending::AfterForward(const Step& step) const {
  ForEachBlob(step, [&](Blob<float>& blob, const Life& life) {
    if (!life.last_backward && Within(step, life.last_forward)) {
      BlobMemory::GiveBack(blob, BlobMemory::kData);
    }
  });
}

void BlobLending::BeforeBackward(const Step& step) {
  for (const Node& n : step) {
    // Crop reads only the shape of its second bottom, and leaves its gradient at zero.
    const size_t written = n.layer.type() == string("Crop") ? 1 : n.bottom.size();
    for (size_t i = 0; i < written && n.needs_backward; ++i) {
      const bool in_place = std::count(n.top.begin(), n.top.end(), n.bottom[i]);
      if (n.propagate_down[i] && !in_place && Covers(n.bottom[i])) {
        BlobMemory::Borrow(*n.bottom[i], BlobMemory::kDiff, *pool_);
      }
    }
  }
}

void BlobLending::AfterBackward(const Step& step) const {
  ForEachBlob(step, [&](Blob<float>& blob, const Life& life) {
    if (Within(step, life.producer)) BlobMemory::GiveBack(blob, BlobMemory::kDiff);
    if (Within(step, life.last_backward)) BlobMemory::GiveBack(blob, BlobMemory::kData);
  });
}

}  // namespace caffe::dcn
