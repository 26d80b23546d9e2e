#include "distributed/agreement.hpp"

#include <algorithm>
#include <numeric>
#include <thread>

#include "support/errors.hpp"

namespace td {

void checkSignatures(std::span<const Signature> signatures, const Membership& members) {
  if (std::ranges::count(signatures, signatures[0]) == std::ssize(signatures)) return;

  std::string message = "The ranks disagree on a collective: ";
  for (int first = 0; first < members.size(); ++first) {
    if (std::ranges::find(signatures, signatures[first]) != signatures.begin() + first) continue;
    std::vector<int> alike;
    for (int rank = first; rank < members.size(); ++rank) {
      if (signatures[rank] == signatures[first]) alike.push_back(rank);
    }
    message +=
        (first > 0 ? "; " : "") + members.name(alike) + " called " + describe(signatures[first], members);
  }
  throw CodedError(kMismatch, message + ". Every rank must make the same calls in the same order.");
}

void checkMessage(const Signature& sent, const Signature& expected, const Membership& members) {
  if (sent.dtype == expected.dtype && sent.count == expected.count) return;
  throw CodedError(kMismatch,
                   "A message does not fit its buffer, and was dropped: " + members.name(expected.peer) +
                       " called " + describe(sent, members) + "; " + members.name(members.rank) + " called " +
                       describe(expected, members) + ".");
}

int64_t agreeOnSplits(const Operation& operation, Transport& transport) {
  const Membership& members = transport.members;
  const int size = members.size();
  std::vector<int64_t> mine = operation.inputSplits;
  mine.insert(mine.end(), operation.outputSplits.begin(), operation.outputSplits.end());
  std::vector<int64_t> all(mine.size() * size);
  transport.run(onBytes(Kind::AllGather, bytesOf(all), bytesOf(mine), operation.timeout));

  for (int from = 0; from < size; ++from) {
    for (int to = 0; to < size; ++to) {
      const int64_t sent = all[2 * size * from + to];
      const int64_t expected = all[2 * size * to + size + from];
      if (sent == expected) continue;
      throw CodedError(kMismatch, "The ranks disagree on allToAll's splits: " + members.name(from) +
                                      " sends " + std::to_string(sent) + " elements to " + members.name(to) +
                                      ", which expects " + std::to_string(expected) + ".");
    }
  }
  return std::ranges::max(all);
}

namespace {

class CheckedTransport final : public Transport {
 public:
  CheckedTransport(TransportPtr inner, TransportPtr checker, Skips skips)
      : Transport(inner->members),
        inner_(std::move(inner)),
        checker_(std::move(checker)),
        skips_(std::move(skips)) {}

  void run(const Operation& operation) override {
    if (operation.kind == Kind::Send) {
      Signature sent = operation;
      passSignature(operation, sent);
    } else if (operation.kind == Kind::Recv) {
      receiveSignature(operation);
    } else if (!skips_ || !skips_(operation)) {
      compareSignatures(operation);
    }
    runInner(operation);
  }

  void shutDown() override { inner_->shutDown(); }

  void leave(const std::string& reason) override {
    checker_->leave(reason);
    inner_->leave(reason);
  }

  void checkPresent(const std::vector<int>& ranks) const override { checker_->checkPresent(ranks); }

 private:
  void compareSignatures(const Operation& operation) {
    Signature mine = operation;
    std::vector<Signature> all(members.size());
    Operation exchange = onBytes(Kind::AllGather, bytesOf(all), bytesOf(mine), operation.timeout);
    exchange.partOf = &operation.subject();
    checker_->run(exchange);
    checkSignatures(all, members);
    if (operation.kind == Kind::AllToAll) agreeOnSplits(operation, *checker_);
  }

  void passSignature(const Operation& operation, Signature& signature) {
    Operation header =
        onBytes(operation.kind, bytesOf(signature), bytesOf(signature), operation.timeout, operation.peer);
    header.tag = operation.tag;
    header.partOf = &operation;
    checker_->run(header);
  }

  void receiveSignature(const Operation& operation) {
    Signature sent{};
    passSignature(operation, sent);
    if (sent.dtype != operation.dtype || sent.count != operation.count) {
      // The sender sends the data regardless. Discard it, or the next recv would get it.
      std::vector<std::byte> dropped(sent.bytes());
      Operation drain = onBytes(Kind::Recv, dropped, dropped, operation.timeout, operation.peer);
      drain.tag = operation.tag;
      runInner(drain);
    }
    checkMessage(sent, operation, members);
  }

  // Gloo names a lost peer by its socket address at best. If `checker_` is shared memory, it knows the rank.
  void runInner(const Operation& operation) {
    try {
      inner_->run(operation);
    } catch (const CodedError& error) {
      if (!error.is(kPeerLost)) throw;
      std::vector<int> everyone(members.size());
      std::iota(everyone.begin(), everyone.end(), 0);
      std::this_thread::sleep_for(Milliseconds(100));  // sockets close a little before the lock does
      checker_->checkPresent(everyone);
      throw;
    }
  }

  const TransportPtr inner_;
  const TransportPtr checker_;
  const Skips skips_;
};

}  // namespace

TransportPtr withChecks(TransportPtr inner, TransportPtr checker, Skips skips) {
  return std::make_shared<CheckedTransport>(std::move(inner), std::move(checker), std::move(skips));
}

}  // namespace td
