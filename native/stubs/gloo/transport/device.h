// A stand-in: see ../context.h.
#pragma once

namespace gloo::transport {
class Device;
class UnboundBuffer {};
}  // namespace gloo::transport
