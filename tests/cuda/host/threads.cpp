// Runs the threads of a launch, for cuda_runtime.h.
#include <ucontext.h>

#include <cstdio>

#include "cuda_runtime.h"

dim3 gridDim, blockIdx, threadIdx;

namespace {

constexpr int kMaxThreads = 1024, kStackBytes = 1 << 16;

struct Barrier {
  unsigned arrived, round;
};

struct Thread {
  ucontext_t context;
  bool started, finished;
  const Barrier* awaited;  // until it is past this round
  unsigned round;
};

Thread threads[kMaxThreads];
alignas(64) char stacks[kMaxThreads][kStackBytes];
ucontext_t scheduler;
Barrier block_barrier, warp_barriers[kMaxThreads / 32];
uint64_t lane_values[2][kMaxThreads];  // a fast lane writes the next round's while a slow one reads
unsigned block_threads, running;
const std::function<void()>* kernel;

void Fail(const char* problem) {
  std::fprintf(stderr, "%s, in block %u\n", problem, blockIdx.x);
  std::abort();
}

// AddressSanitizer's swapcontext clears what it knows of a stack, which is slow and hides faults.
void Switch(ucontext_t& from, const ucontext_t& to) {
  volatile bool left = false;
  getcontext(&from);
  if (!left) left = true, setcontext(&to);
}

void Wait(Barrier& barrier, unsigned members) {
  Thread& thread = threads[threadIdx.x];
  thread.awaited = &barrier, thread.round = barrier.round;
  if (++barrier.arrived == members) barrier = {0, barrier.round + 1};
  Switch(thread.context, scheduler);
}

// The same thread of every block, in turn.
void Serve() {
  for (Thread& thread = threads[threadIdx.x];; Switch(thread.context, scheduler)) {
    (*kernel)();
    thread.finished = true, thread.awaited = nullptr, --running;
  }
}

// Returns whether the thread could go on.
bool Resume(unsigned index) {
  Thread& thread = threads[index];
  if (thread.finished || (thread.awaited && thread.awaited->round == thread.round)) return false;
  if (!thread.started) {
    thread.started = true;
    getcontext(&thread.context);
    thread.context.uc_stack = {.ss_sp = stacks[index], .ss_flags = 0, .ss_size = kStackBytes};
    makecontext(&thread.context, Serve, 0);
  }
  threadIdx = index;
  Switch(scheduler, thread.context);
  return true;
}

}  // namespace

void __syncthreads() { Wait(block_barrier, block_threads); }

const uint64_t* host::Exchange(unsigned mask, uint64_t value) {
  if (mask != ~0u) Fail("only whole warps are supported");
  const unsigned warp = threadIdx.x / 32;
  uint64_t* values = lane_values[warp_barriers[warp].round % 2];
  values[threadIdx.x] = value;
  Wait(warp_barriers[warp], 32);
  return values + 32 * warp;
}

void host::Launch(unsigned blocks, unsigned size, const std::function<void()>& body) {
  gridDim = blocks, block_threads = size, kernel = &body;
  for (blockIdx = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (unsigned i = 0; i < size; ++i) threads[i].finished = false;
    for (running = size; running > 0;) {
      bool advanced = false;
      // Both orders occur, so that a missing barrier shows whichever thread writes first.
      for (unsigned i = 0; i < size; ++i) advanced |= Resume(blockIdx.x % 2 ? size - 1 - i : i);
      if (!advanced) Fail("not all threads reach a barrier or warp operation");
    }
  }
}
