#pragma once

#include <ATen/core/Generator.h>
#include <napi.h>

#include <optional>

namespace td {

// The generator that stands in for the CPU's default one on this thread just now, if any.
std::optional<at::Generator> chosenGenerator();

void exportWorkers(Napi::Object exports);

}  // namespace td
