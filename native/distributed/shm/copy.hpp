#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace td::shm {

// The two are the same for a rank's own share in an allGather whose input lies in its output.
inline void copyBytes(std::byte* to, const std::byte* from, size_t bytes) {
  if (to != from) std::copy_n(from, bytes, to);
}

// Copies into shared memory that a peer has read since we last wrote it, and so has in its cache. An ordinary
// store must first invalidate the peer's copy of each cache line. Between the dies of one processor, that is
// five times slower than these non-temporal stores, which bypass the cache.
inline void copyForPeer(std::byte* to, const std::byte* from, size_t bytes) {
#ifdef __x86_64__
  if (bytes >= 4096) {
    const size_t head = -reinterpret_cast<uintptr_t>(to) % 64;
    const size_t end = bytes - (bytes - head) % 64;
    copyBytes(to, from, head);
    for (size_t at = head; at < end; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
    copyBytes(to + end, from + end, bytes - end);
    return _mm_sfence();
  }
#endif
  copyBytes(to, from, bytes);
}

}  // namespace td::shm
