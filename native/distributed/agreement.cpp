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

int64_t agreeOnSplits(const Call& call, Transport& transport) {
  const Membership& members = transport.members;
  const int size = members.size();
  std::vector<int64_t> mine = call.inputSplits;
  mine.insert(mine.end(), call.outputSplits.begin(), call.outputSplits.end());
  std::vector<int64_t> all(mine.size() * size);
  transport.run(byteCall(Kind::AllGather, bytesOf(all), bytesOf(mine), call.timeout));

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
  CheckedTransport(TransportPtr inner, TransportPtr checker)
      : Transport(inner->members), inner_(std::move(inner)), checker_(std::move(checker)) {}

  void run(const Call& call) override {
    if (call.kind == Kind::Send) {
      Signature sent = call;
      passSignature(call, sent);
    } else if (call.kind == Kind::Recv) {
      receiveSignature(call);
    } else {
      compareSignatures(call);
    }
    runInner(call);
  }

  void leave(const std::string& reason) override {
    checker_->leave(reason);
    inner_->leave(reason);
  }

  void checkPresent(const std::vector<int>& ranks) const override { checker_->checkPresent(ranks); }

 private:
  void compareSignatures(const Call& call) {
    Signature mine = call;
    std::vector<Signature> all(members.size());
    Call exchange = byteCall(Kind::AllGather, bytesOf(all), bytesOf(mine), call.timeout);
    exchange.onBehalfOf = &call;
    checker_->run(exchange);
    checkSignatures(all, members);
    if (call.kind == Kind::AllToAll) agreeOnSplits(call, *checker_);
  }

  void passSignature(const Call& call, Signature& signature) {
    Call header = byteCall(call.kind, bytesOf(signature), bytesOf(signature), call.timeout, call.peer);
    header.tag = call.tag;
    header.onBehalfOf = &call;
    checker_->run(header);
  }

  void receiveSignature(const Call& call) {
    Signature sent{};
    passSignature(call, sent);
    if (sent.dtype != call.dtype || sent.count != call.count) {
      // The message is on its way, and must not be left for the next recv.
      std::vector<std::byte> dropped(sent.bytes());
      Call drain = byteCall(Kind::Recv, dropped, dropped, call.timeout, call.peer);
      drain.tag = call.tag;
      runInner(drain);
    }
    checkMessage(sent, call, members);
  }

  // Gloo names a lost peer by its socket address at best. The checker may know its rank.
  void runInner(const Call& call) {
    try {
      inner_->run(call);
    } catch (const CodedError& error) {
      if (!error.is(kPeerLost)) throw;
      std::vector<int> everyone(members.size());
      std::iota(everyone.begin(), everyone.end(), 0);
      std::this_thread::sleep_for(Milliseconds(100));  // a dying process closes its sockets first
      checker_->checkPresent(everyone);
      throw;
    }
  }

  const TransportPtr inner_;
  const TransportPtr checker_;
};

}  // namespace

TransportPtr withChecks(TransportPtr inner, TransportPtr checker) {
  return std::make_shared<CheckedTransport>(std::move(inner), std::move(checker));
}

}  // namespace td
