#pragma once

#include <string>

namespace td {

struct Listener {
  int descriptor;
  int port;
};

// A listening socket to hand to TCPStore, which by itself listens on every interface. `address` is numeric.
Listener listenOn(const std::string& address, int port);

}  // namespace td
