#pragma once

#include "napi/exports.hpp"
#include "support/serial_queue.hpp"

namespace td {

// Makes a task's JavaScript result, back on the JavaScript thread. Null stands for undefined.
using Result = std::function<Napi::Value(Napi::Env)>;

// Runs `work` on `queue`, and then calls the last argument of `info` with (error, result). Until then the
// event loop and the `borrowed` objects stay alive. lib/addon/background.ts is the JavaScript half.
void inBackground(Arguments info, SerialQueue& queue, std::function<Result()> work,
                  std::initializer_list<Napi::Value> borrowed = {});

}  // namespace td
