#include "distributed/shm/segment.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <random>
#include <set>
#include <system_error>
#include <utility>

namespace td::shm {
namespace {

void check(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

flock lockOf(int rank) { return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1}; }

// A forked child, such as a DataLoader's worker, would share our lock through the descriptor and through the
// mapping, and so keep this rank present after its death. It gets neither.
struct OpenDescriptors {
  std::mutex mutex;  // held during a fork
  std::set<int*> numbers;

  // Never freed, since a segment may outlive the static objects.
  static OpenDescriptors& get() {
    static OpenDescriptors* const instance = [] {
      pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, closeInChild);
      return new OpenDescriptors;
    }();
    return *instance;
  }

  static void closeInChild() {
    for (int* number : get().numbers) close(std::exchange(*number, -1));
    get().mutex.unlock();
  }
};

}  // namespace

Segment::Descriptor::~Descriptor() {
  const std::lock_guard noFork(OpenDescriptors::get().mutex);
  OpenDescriptors::get().numbers.erase(&number);
  if (number >= 0) close(number);
}

Segment::Segment(const std::string& address, size_t bytes, int rank) : bytes_(bytes) {
  const std::lock_guard noFork(OpenDescriptors::get().mutex);
  OpenDescriptors::get().numbers.insert(&file_.number);
  address.empty() ? create() : open(address);
  flock lock = lockOf(rank);
  check(fcntl(file_.number, F_OFD_SETLK, &lock) == 0, "another process has joined with this rank");
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.number, 0);
  check(mapping != MAP_FAILED, "cannot map shared memory");
  madvise(mapping, bytes, MADV_DONTFORK);
  data_ = static_cast<std::byte*>(mapping);
}

Segment::~Segment() {
  if (!isInherited()) munmap(data_, bytes_);
}

// The address is the path to our descriptor, a space, and the file's random name.
void Segment::create() {
  std::random_device random;
  const std::string name = "torch-distributor-" + std::to_string(uint64_t{random()} << 32 | random());
  file_.number = memfd_create(name.c_str(), MFD_CLOEXEC);
  check(file_.number >= 0 && fchmod(file_.number, S_IRUSR | S_IWUSR) == 0 &&
            ftruncate(file_.number, static_cast<off_t>(bytes_)) == 0,
        "cannot create shared memory");
  address_ = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file_.number) + " " + name;
}

void Segment::open(const std::string& address) {
  const size_t space = address.find(' ');
  const std::string path = address.substr(0, space);
  // On another host or in another container, that path is some other process's file, or nothing.
  std::error_code error;
  if (std::filesystem::read_symlink(path, error) != "/memfd:" + address.substr(space + 1) + " (deleted)") {
    throw std::runtime_error("it cannot see the first rank's process: another host, container or user?");
  }
  file_.number = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  struct stat status {};
  check(file_.number >= 0 && fstat(file_.number, &status) == 0, "cannot open shared memory");
  if (static_cast<size_t>(status.st_size) != bytes_)
    throw std::runtime_error("the ranks disagree on the world size");
  address_ = address;
}

bool Segment::isPresent(int rank) const {
  flock lock = lockOf(rank);
  return fcntl(file_.number, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

}  // namespace td::shm
