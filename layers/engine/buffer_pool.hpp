#ifndef CAFFE_DCN_ENGINE_BUFFER_POOL_HPP_
#define CAFFE_DCN_ENGINE_BUFFER_POOL_HPP_

#include <map>
#include <memory>
#include <new>

#include "caffe/syncedmem.hpp"
#include "hwy/aligned_allocator.h"

namespace caffe::dcn {

// Uninitialised memory that comes back when the last blob lets go of it. A buffer that is too
// small is replaced, not joined, so changing sizes leave no more buffers than were once in use.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  shared_ptr<SyncedMemory> Lend(size_t bytes) {
    auto fit = free_.lower_bound(bytes);
    // A small blob that lives long should not hold a large buffer.
    if (fit == free_.end() || fit->first > kMaxWaste * bytes + kSmall) {
      if (fit != free_.begin() && kMaxWaste * std::prev(fit)->first >= bytes) {
        free_.erase(std::prev(fit));
      }
      Buffer buffer = hwy::AllocateAligned<char>(bytes);
      if (!buffer) throw std::bad_alloc();
      fit = free_.emplace(bytes, std::move(buffer));
    }
    const auto loan = std::make_shared<Free::node_type>(free_.extract(fit));
    shared_ptr<SyncedMemory> memory(new SyncedMemory(bytes),
                                    [pool = shared_from_this(), loan](SyncedMemory* done) {
                                      delete done;
                                      // In front of its equals: the latest is the warmest.
                                      Free& free = pool->free_;
                                      free.insert(free.lower_bound(loan->key()), std::move(*loan));
                                    });
    memory->set_cpu_data(loan->mapped().get());
    return memory;
  }

 private:
  static constexpr size_t kMaxWaste = 5, kSmall = 1 << 16;

  using Buffer = hwy::AlignedFreeUniquePtr<char[]>;
  using Free = std::multimap<size_t, Buffer>;

  Free free_;
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_ENGINE_BUFFER_POOL_HPP_
