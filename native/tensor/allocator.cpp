#include "tensor/allocator.hpp"

#include <c10/core/CPUAllocator.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <mutex>

namespace td {
namespace {

// Sits in front of each allocation, and keeps the data on the 64-byte boundary that kernels expect.
struct alignas(64) Header {
  size_t bytes;
  void* allocation;
};

// Larger blocks come straight from the kernel, as they would through glibc's malloc. Electron has another
// malloc, which ends the process when asked for 2 GiB at once, or for 16 GiB in all.
constexpr size_t kLargestFromMalloc = 32 << 20;

// Room to align by hand, since glibc's aligned_alloc is several times slower and fragments the heap.
constexpr size_t kOverhead = 2 * sizeof(Header);

void* mallocOrMap(size_t bytes) {
  if (bytes <= kLargestFromMalloc) return std::malloc(bytes + kOverhead);
  if (bytes > SIZE_MAX - kOverhead) return nullptr;
  void* pages = mmap(nullptr, bytes + kOverhead, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

Header* allocateBlock(size_t bytes) {
  void* allocation = mallocOrMap(bytes);
  TORCH_CHECK_WITH(OutOfMemoryError, allocation, "Out of memory: a tensor of ", bytes,
                   " bytes does not fit.");
  const auto aligned =
      (reinterpret_cast<uintptr_t>(allocation) + alignof(Header) - 1) & ~(alignof(Header) - 1);
  return new (reinterpret_cast<void*>(aligned)) Header{bytes, allocation};
}

void freeBlock(Header* header) {
  if (header->bytes <= kLargestFromMalloc) {
    std::free(header->allocation);
  } else {
    munmap(header->allocation, header->bytes + kOverhead);
  }
}

// Dropped tensors are freed in batches, after which malloc hands the pages back to the kernel and the next
// step faults them in again. Training asks for the same sizes over and over, so recent blocks are kept.
class RecentBlocks {
 public:
  static bool worthKeeping(size_t bytes) { return bytes >= kSmallest && bytes <= kCapacity / 2; }

  Header* take(size_t bytes) {
    std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(blocks_, bytes, &Block::bytes);
    if (found == blocks_.end()) return nullptr;
    Header* header = found->header;
    held_ -= bytes;
    blocks_.erase(found);
    return header;
  }

  void keep(Header* header) {
    std::lock_guard lock(mutex_);
    blocks_.push_front({header->bytes, header});
    for (held_ += header->bytes; held_ > kCapacity; blocks_.pop_back()) {
      held_ -= blocks_.back().bytes;
      freeBlock(blocks_.back().header);
    }
  }

  void clear() {
    std::lock_guard lock(mutex_);
    for (const Block& block : blocks_) freeBlock(block.header);
    blocks_.clear();
    held_ = 0;
  }

 private:
  static constexpr size_t kSmallest = 32 << 10;
  static constexpr size_t kCapacity = 64 << 20;

  struct Block {
    size_t bytes;
    Header* header;
  };

  std::mutex mutex_;
  std::deque<Block> blocks_;  // newest first, as those are the likeliest to be in the processor's cache
  size_t held_ = 0;
};

// Never destroyed: libtorch frees tensors from its own static destructors.
RecentBlocks& recent = *new RecentBlocks;
std::atomic<int64_t> allocated{0};

void release(void* data) {
  if (!data) return;
  Header* header = static_cast<Header*>(data) - 1;
  allocated.fetch_sub(static_cast<int64_t>(header->bytes), std::memory_order_relaxed);
  if (RecentBlocks::worthKeeping(header->bytes)) {
    recent.keep(header);
  } else {
    freeBlock(header);
  }
}

struct CountingAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0) return {nullptr, nullptr, release, c10::kCPU};
    Header* header = RecentBlocks::worthKeeping(bytes) ? recent.take(bytes) : nullptr;
    if (!header) header = allocateBlock(bytes);
    allocated.fetch_add(static_cast<int64_t>(bytes), std::memory_order_relaxed);
    return {header + 1, header + 1, release, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

void installAllocator() {
  static std::once_flag once;
  std::call_once(once, [] { c10::SetCPUAllocator(new CountingAllocator, /*priority=*/1); });
}

void returnFreeMemory() {
  recent.clear();
  malloc_trim(0);
}

int64_t allocatedCpuBytes() { return allocated.load(std::memory_order_relaxed); }

}  // namespace td
