#pragma once

#include <cstddef>
#include <string>

namespace td::shm {

// Zeroed memory that the ranks of a group share. It is a memfd, which peers open through /proc: it has no
// name to leave behind, only this user can reach it, and it takes nothing from /dev/shm. A forked child
// does not inherit it.
class Segment {
 public:
  // With an empty `address`, makes a new segment. Either way, `rank` is present until this object is gone.
  Segment(const std::string& address, size_t bytes, int rank);
  Segment(const Segment&) = delete;
  ~Segment();

  std::byte* data() const { return data_; }
  const std::string& address() const { return address_; }

  // Each rank locks one byte of the file, and the kernel unlocks it however the process ends.
  bool isPresent(int rank) const;

  // Whether this is a forked child's copy, whose `data()` must not be touched.
  bool isInherited() const { return file_.number < 0; }

 private:
  struct Descriptor {
    int number = -1;
    ~Descriptor();
  };

  void create();
  void open(const std::string& address);

  Descriptor file_;
  size_t bytes_;
  std::byte* data_ = nullptr;
  std::string address_;
};

}  // namespace td::shm
