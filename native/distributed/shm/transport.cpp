#include "distributed/shm/transport.hpp"

#include "distributed/agreement.hpp"

namespace td::shm {

SharedMemoryTransport::SharedMemoryTransport(Membership membership, const std::string& address)
    : Transport(std::move(membership)),
      segment_(address, mailboxesAt_ + Mailboxes::bytesFor(members.size()), members.rank) {}

void SharedMemoryTransport::run(const Call& call) {
  if (call.kind == Kind::Send) return mailboxes_.send(call);
  if (call.kind == Kind::Recv) return mailboxes_.receive(call);
  collectives_.run(call);
  if (call.kind == Kind::AllToAll) collectives_.allToAll(call, agreeOnSplits(call, *this));
}

}  // namespace td::shm
