#include "blob_lending.hpp"

#include <algorithm>
#include <set>

#include "buffer_pool.hpp"
#include "caffe/dcn/errors.hpp"

namespace caffe::dcn {
namespace {

// Marks the memory that a blob is left with when its loan ends.
struct Released {
  void operator()(SyncedMemory* memory) const { delete memory; }
};

bool IsReleased(const shared_ptr<SyncedMemory>& memory) {
  return boost::get_deleter<Released>(memory) && memory->head() == SyncedMemory::UNINITIALIZED;
}

// Crop reads only the shape of its second bottom, and leaves its gradient at zero.
bool WritesGradient(const Node& n, size_t bottom) {
  return n.needs_backward && n.propagate_down[bottom] &&
         !(bottom > 0 && n.layer.type() == string("Crop"));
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

  // Leaves memory that is allocated, as zeros, only if a layer reads it after all.
  static void GiveBack(Blob<float>& blob, Part part) {
    (blob.*part).reset(new SyncedMemory(blob.*&BlobMemory::capacity_ * sizeof(float)), Released());
  }
};

}  // namespace

void RequireUnreleased(const Blob<float>& blob, bool gradient) {
  if (blob.count() && IsReleased(gradient ? blob.diff() : blob.data())) {
    throw std::invalid_argument(
        "this blob has given up its memory. Name it in net.reuse_memory, or in model.keep, before "
        "the pass");
  }
}

BlobLending::BlobLending(const Net<float>& net, const vector<Node>& nodes,
                         const vector<string>& keep)
    : pool_(std::make_shared<BufferPool>()) {
  std::set<const Blob<float>*> kept(net.output_blobs().begin(), net.output_blobs().end());
  for (const string& name : keep) {
    if (!net.has_blob(name)) throw std::invalid_argument("the network has no blob '" + name + "'");
    kept.insert(net.blob_by_name(name).get());
  }
  for (const Node& n : nodes) {
    // The solver reads the input of a layer with an offset_rate after the pass.
    const bool is_read_later = n.needs_backward && n.layer.layer_param().has_offset_rate();
    if (!n.known || is_read_later) kept.insert(n.bottom.begin(), n.bottom.end());
    for (size_t i = 0; i < n.top.size(); ++i) {
      // A split's top costs nothing once its bottom is kept.
      const bool is_free = n.op == Op::kSplit && kept.count(n.bottom[0]);
      if (!n.known || n.layer.loss(i) || is_free) kept.insert(n.top[i]);
    }
  }

  for (size_t i = 0; i < net.blobs().size(); ++i) {
    const Blob<float>* blob = net.blobs()[i].get();
    if (!kept.count(blob)) lives_[blob] = {net.blob_names()[i], nullptr, nullptr, nullptr, nullptr};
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
    for (size_t i = 0; i < n.bottom.size(); ++i) {
      if (Covers(n.bottom[i]) && WritesGradient(n, i)) lives_.at(n.bottom[i]).gradient_from = &n;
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
  const LayerParameter& layer = step.begin()->layer.layer_param();
  ForEachBlob(step, [&](Blob<float>& blob, const Life& life) {
    if (!blob.count()) return;
    const bool reads_data = life.last_backward && life.last_backward < step.end();
    const bool reads_diff = life.gradient_from && life.gradient_from >= step.end();
    Require(!(reads_data && IsReleased(blob.data())) && !(reads_diff && IsReleased(blob.diff())),
            layer, "'", life.name, "' has given up its memory. After reuse_memory, each backward ",
            "pass needs a forward pass of its own, and must start at the end");
  });
  for (const Node& n : step) {
    for (size_t i = 0; i < n.bottom.size(); ++i) {
      const bool in_place = std::count(n.top.begin(), n.top.end(), n.bottom[i]);
      if (WritesGradient(n, i) && !in_place && Covers(n.bottom[i])) {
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
