#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace td::shm {

inline void copyBytes(std::byte* to, const std::byte* from, size_t bytes) { std::copy_n(from, bytes, to); }

// Fills shared memory that a peer has read since we last wrote it. An ordinary store must first take each
// cache line back from that peer, which between the dies of one processor is five times slower than going
// around the cache.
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
