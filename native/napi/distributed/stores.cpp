#include "napi/distributed/stores.hpp"

#include <charconv>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "distributed/listener.hpp"
#include "distributed/no_dns.hpp"
#include "napi/background.hpp"
#include "napi/exports.hpp"
#include "napi/values.hpp"

namespace td {

const StorePtr& StoreHandle::opened() const {
  if (!store) throw std::runtime_error("This store has been closed.");
  return store;
}

namespace {

using StoreBox = Box<StoreHandlePtr>;
using Value = std::vector<uint8_t>;

Value toValue(Napi::Value bytes) {
  const auto span = toBytes(bytes);
  const auto* data = reinterpret_cast<const uint8_t*>(span.data());
  return {data, data + span.size()};
}

Napi::Value toJs(Napi::Env env, const Value& value) {
  return Napi::Buffer<uint8_t>::Copy(env, value.data(), value.size());
}
Napi::Value toJs(Napi::Env env, int64_t number) { return Napi::Value::From(env, number); }
Napi::Value toJs(Napi::Env env, bool flag) { return Napi::Value::From(env, flag); }

bool isInteger(const std::string& text) {
  int64_t number = 0;
  return std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
}

Napi::Value open(Arguments info, std::function<StorePtr()> make) {
  const auto handle = std::make_shared<StoreHandle>();
  return inBackground(info.Env(), handle->queue, [handle, make]() -> Result {
    handle->store = make();
    return [handle](Napi::Env env) { return StoreBox::wrap(env, handle); };
  });
}

// Runs `action` on the queue of the store in the first argument.
template <typename Action>
Napi::Value withStore(Arguments info, Action action) {
  const StoreHandlePtr handle = StoreBox::unwrap(info[0]);
  return inBackground(info.Env(), handle->queue, [handle, action]() -> Result {
    return [outcome = action(*handle->opened())](Napi::Env env) { return toJs(env, outcome); };
  });
}

Napi::Value listen(Arguments info) {
  const Listener listener = listenOn(toString(info[0]), toInt(info[1]));
  auto result = Napi::Object::New(info.Env());
  result.Set("descriptor", listener.descriptor);
  result.Set("port", listener.port);
  return result;
}

Napi::Value openTcpStore(Arguments info) {
  c10d::TCPStoreOptions options;
  options.port = static_cast<uint16_t>(toInt(info[1]));
  options.timeout = Milliseconds(toInt64(info[2]));
  options.isServer = !info[3].IsNull();
  if (options.isServer) options.masterListenFd = toInt(info[3]);
  // A client registers with the server only if this is set, and a Python server waits for all to register.
  options.numWorkers = toInt(info[4]);
  return open(info, [host = toString(info[0]), options] {
    const NoDns noDns;
    return c10::make_intrusive<c10d::TCPStore>(host, options);
  });
}

Napi::Value openFileStore(Arguments info) {
  return open(info, [path = toString(info[0]), users = toInt(info[1])] {
    return c10::make_intrusive<c10d::FileStore>(path, users);
  });
}

Napi::Value openHashStore(Arguments info) {
  return open(info, [] { return c10::make_intrusive<c10d::HashStore>(); });
}

Napi::Value closeStore(Arguments info) {
  const StoreHandlePtr handle = StoreBox::unwrap(info[0]);
  return inBackground(info.Env(), handle->queue, [handle]() -> Result {
    handle->store.reset();
    return nullptr;
  });
}

Napi::Value storeSet(Arguments info) {
  return withStore(info, [key = toString(info[1]), value = toValue(info[2])](c10d::Store& store) {
    store.set(key, value);
    return true;
  });
}

Napi::Value storeGet(Arguments info) {
  return withStore(info, [key = toString(info[1])](c10d::Store& store) { return store.get(key); });
}

Napi::Value storeAdd(Arguments info) {
  return withStore(info, [key = toString(info[1]), amount = toInt64(info[2])](c10d::Store& store) {
    // Asked to add to a value that is not a number, TCPStore's server drops the connection.
    TORCH_CHECK_TYPE(!store.check({key}) || isInteger(store.get_to_str(key)), "The store's key \"", key,
                     "\" does not hold a number to add to.");
    return store.add(key, amount);
  });
}

Napi::Value storeCompareSet(Arguments info) {
  return withStore(info, [key = toString(info[1]), expected = toValue(info[2]), desired = toValue(info[3])](
                             c10d::Store& store) { return store.compareSet(key, expected, desired); });
}

Napi::Value storeCheck(Arguments info) {
  return withStore(info,
                   [keys = toVector(info[1], toString)](c10d::Store& store) { return store.check(keys); });
}

Napi::Value storeDeleteKey(Arguments info) {
  return withStore(info, [key = toString(info[1])](c10d::Store& store) { return store.deleteKey(key); });
}

Napi::Value storeNumKeys(Arguments info) {
  return withStore(info, [](c10d::Store& store) { return store.getNumKeys(); });
}

}  // namespace

void exportStores(Napi::Object exports) {
  exportFunction<listen>(exports, "listen");
  exportFunction<openTcpStore>(exports, "openTcpStore");
  exportFunction<openFileStore>(exports, "openFileStore");
  exportFunction<openHashStore>(exports, "openHashStore");
  exportFunction<closeStore>(exports, "closeStore");
  exportFunction<storeSet>(exports, "storeSet");
  exportFunction<storeGet>(exports, "storeGet");
  exportFunction<storeAdd>(exports, "storeAdd");
  exportFunction<storeCompareSet>(exports, "storeCompareSet");
  exportFunction<storeCheck>(exports, "storeCheck");
  exportFunction<storeDeleteKey>(exports, "storeDeleteKey");
  exportFunction<storeNumKeys>(exports, "storeNumKeys");
}

}  // namespace td
