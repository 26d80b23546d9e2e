#include "distributed/shm/transport.hpp"

#include "distributed/agreement.hpp"

namespace td::shm {

SharedMemoryTransport::SharedMemoryTransport(Membership membership, const std::string& address)
    : Transport(std::move(membership)),
      segment_(address, ringsAt_ + PointToPoint::bytesFor(members.size()), members.rank) {}

void SharedMemoryTransport::run(const Operation& operation) {
  if (operation.kind == Kind::Send) return pointToPoint_.send(operation);
  if (operation.kind == Kind::Recv) return pointToPoint_.receive(operation);
  collectives_.run(operation);
  if (operation.kind == Kind::AllToAll) collectives_.allToAll(operation, agreeOnSplits(operation, *this));
}

}  // namespace td::shm
