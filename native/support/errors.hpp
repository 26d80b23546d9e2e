#pragma once

#include <stdexcept>
#include <string>

namespace td {

// A fault that JavaScript tells apart by its `code`.
class CodedError : public std::runtime_error {
 public:
  CodedError(const char* code, const std::string& message) : std::runtime_error(message), code_(code) {}
  const char* code() const { return code_; }
  bool is(std::string_view code) const { return code == code_; }

 private:
  const char* code_;
};

inline constexpr const char* kPeerLost = "ERR_PEER_LOST";
inline constexpr const char* kTimeout = "ERR_TIMEOUT";
inline constexpr const char* kMismatch = "ERR_COLLECTIVE_MISMATCH";
inline constexpr const char* kGroupClosed = "ERR_GROUP_CLOSED";

}  // namespace td
