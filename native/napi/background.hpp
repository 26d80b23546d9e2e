#pragma once

#include <napi.h>

#include "support/serial_queue.hpp"

namespace td {

// Makes a task's JavaScript result, back on the JavaScript thread. Null stands for undefined.
using Result = std::function<Napi::Value(Napi::Env)>;

// Runs `work` on `queue`. Until the promise settles, the event loop and the `borrowed` objects stay alive.
Napi::Promise inBackground(Napi::Env env, SerialQueue& queue, std::function<Result()> work,
                           std::initializer_list<Napi::Value> borrowed = {});

}  // namespace td
