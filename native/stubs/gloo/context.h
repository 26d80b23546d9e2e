// libtorch ships ProcessGroupGloo.hpp without the five Gloo headers that it includes. Only libtorch's own
// code uses what they define, so the stand-ins in this folder declare just enough for that header to parse.
#pragma once

#include <chrono>

namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

}  // namespace gloo
