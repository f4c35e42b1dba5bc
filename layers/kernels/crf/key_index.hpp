#ifndef CAFFE_KERNELS_KEY_INDEX_HPP_
#define CAFFE_KERNELS_KEY_INDEX_HPP_

#include <cstdint>
#include <vector>

namespace caffe::dcn {

// Numbers keys in the order of their arrival. Open addressing keeps a lookup to one cache line,
// which the standard containers do not.
class KeyIndex {
 public:
  const std::vector<uint64_t>& keys() const { return keys_; }
  int size() const { return keys_.size(); }

  // Gives -1 for a key that has not been added.
  int Find(uint64_t key) const { return slots_[Locate(key)].index; }

  // Announces a Find or an Add, so that several wait for memory at once.
  [[gnu::always_inline]] void Expect(uint64_t key) const { __builtin_prefetch(&slots_[Home(key)]); }

  int Add(uint64_t key) {
    Slot& slot = slots_[Locate(key)];
    if (slot.index >= 0) return slot.index;
    slot = {key, size()};
    keys_.push_back(key);
    if (3 * keys_.size() > slots_.size()) Grow();
    return size() - 1;
  }

 private:
  struct Slot {
    uint64_t key = 0;
    int index = -1;
  };

  size_t Home(uint64_t key) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    return (key ^ key >> 17) * kGoldenRatio >> (64 - bits_);
  }

  size_t Locate(uint64_t key) const {
    size_t at = Home(key);
    while (slots_[at].key != key && slots_[at].index >= 0) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  void Grow() {
    bits_ += 2;
    slots_.assign(size_t{1} << bits_, {});
    for (int i = 0; i < size(); ++i) slots_[Locate(keys_[i])] = {keys_[i], i};
  }

  int bits_ = 10;
  std::vector<Slot> slots_ = std::vector<Slot>(size_t{1} << bits_);
  std::vector<uint64_t> keys_;
};

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_KEY_INDEX_HPP_
