#pragma once

#include "distributed/shm/collectives.hpp"
#include "distributed/shm/mailboxes.hpp"
#include "distributed/transport.hpp"

namespace td::shm {

// The ranks of one host, over one segment: the roster, then the exchange's slots, then the mailboxes.
class SharedMemoryTransport final : public Transport {
 public:
  // The first rank passes an empty `address`, and the others pass its `address()`.
  SharedMemoryTransport(Membership membership, const std::string& address);

  const std::string& address() const { return segment_.address(); }

  void run(const Call& call) override;
  bool tryRun(const Call& call) override { return collectives_.tryRun(call); }
  void leave(const std::string& reason) override { roster_.leave(reason); }
  void checkPresent(const std::vector<int>& ranks) const override { roster_.checkPresent(ranks); }

 private:
  const size_t exchangeAt_ = Roster::bytesFor(members.size());
  const size_t mailboxesAt_ = exchangeAt_ + Exchange::bytesFor(members.size());
  Segment segment_;
  Roster roster_{segment_, segment_.data(), members};
  Exchange exchange_{segment_.data() + exchangeAt_, roster_, members};
  Collectives collectives_{exchange_, members};
  Mailboxes mailboxes_{segment_.data() + mailboxesAt_, roster_, members};
};

}  // namespace td::shm
