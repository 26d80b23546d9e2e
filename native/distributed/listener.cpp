#include "distributed/listener.hpp"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <memory>
#include <system_error>

#include "support/errors.hpp"

namespace td {

Listener listenOn(const std::string& address, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    throw std::invalid_argument("\"" + address + "\" is not an IP address.");
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  const int descriptor = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int yes = 1;
  sockaddr_in6 bound{};  // serves IPv4 too: sockaddr_in has its port at the same offset
  socklen_t length = sizeof(bound);
  if (descriptor >= 0 && setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) == 0 &&
      bind(descriptor, found->ai_addr, found->ai_addrlen) == 0 && listen(descriptor, SOMAXCONN) == 0 &&
      getsockname(descriptor, reinterpret_cast<sockaddr*>(&bound), &length) == 0) {
    return {descriptor, ntohs(bound.sin6_port)};
  }
  const int error = errno;
  if (descriptor >= 0) close(descriptor);
  throw CodedError(error == EADDRINUSE ? "EADDRINUSE" : "ERR_LISTEN",
                   "Cannot serve a store on port " + std::to_string(port) + " of " + address + ": " +
                       std::generic_category().message(error) + ". Choose another port or address.");
}

}  // namespace td
