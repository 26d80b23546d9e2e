#include "napi/distributed/stores.hpp"

#include <charconv>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "distributed/listener.hpp"
#include "distributed/no_dns.hpp"
#include "napi/background.hpp"
#include "napi/exports.hpp"
#include "napi/opaque.hpp"
#include "napi/values.hpp"

namespace td {

const StorePtr& StoreHandle::opened() const {
  if (!store) throw std::runtime_error("This store has been closed.");
  return store;
}

namespace {

using OpaqueStore = Opaque<StoreHandlePtr>;
using Value = std::vector<uint8_t>;

// A store may hold values, sockets and threads that nothing counts. With a high estimate, dropped stores are
// collected after a few dozen.
constexpr int64_t kBytesPerStore = 1 << 20;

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

void open(Arguments info, std::function<StorePtr()> make) {
  const auto handle = std::make_shared<StoreHandle>();
  inBackground(info, handle->queue, [handle, make]() -> Result {
    handle->store = make();
    return [handle](Napi::Env env) { return OpaqueStore::wrap(env, handle, kBytesPerStore); };
  });
}

// Runs `action` on the queue of the store in the first argument.
template <typename Action>
void withStore(Arguments info, Action action) {
  const StoreHandlePtr handle = OpaqueStore::unwrap(info[0]);
  inBackground(info, handle->queue, [handle, action]() -> Result {
    c10d::Store& store = *handle->opened();
    if constexpr (std::is_void_v<decltype(action(store))>) {
      action(store);
      return nullptr;
    } else {
      return [outcome = action(store)](Napi::Env env) { return toJs(env, outcome); };
    }
  });
}

Napi::Value listen(Arguments info) {
  const Listener listener = listenOn(toString(info[0]), toInt(info[1]));
  auto result = Napi::Object::New(info.Env());
  result.Set("descriptor", listener.descriptor);
  result.Set("port", listener.port);
  return result;
}

void openTcpStore(Arguments info) {
  c10d::TCPStoreOptions options;
  options.port = static_cast<uint16_t>(toInt(info[1]));
  options.timeout = Milliseconds(toInt64(info[2]));
  options.isServer = !info[3].IsNull();
  if (options.isServer) options.masterListenFd = toInt(info[3]);
  // A client registers with the server only if this is set, and a Python server waits for all to register.
  options.numWorkers = toInt(info[4]);
  open(info, [host = toString(info[0]), options] {
    const NoDns noDns;
    return c10::make_intrusive<c10d::TCPStore>(host, options);
  });
}

void openFileStore(Arguments info) {
  open(info, [path = toString(info[0]), users = toInt(info[1])] {
    return c10::make_intrusive<c10d::FileStore>(path, users);
  });
}

Napi::Value openHashStore(Arguments info) {
  const auto handle = std::make_shared<StoreHandle>();
  handle->store = c10::make_intrusive<c10d::HashStore>();
  return OpaqueStore::wrap(info.Env(), handle, kBytesPerStore);
}

void closeStore(Arguments info) {
  const StoreHandlePtr handle = OpaqueStore::unwrap(info[0]);
  inBackground(info, handle->queue, [handle]() -> Result {
    handle->store.reset();
    return nullptr;
  });
}

void storeSet(Arguments info) {
  withStore(info, [key = toString(info[1]), value = toValue(info[2])](c10d::Store& store) {
    store.set(key, value);
  });
}

void storeGet(Arguments info) {
  withStore(info, [key = toString(info[1])](c10d::Store& store) { return store.get(key); });
}

void storeAdd(Arguments info) {
  withStore(info, [key = toString(info[1]), amount = toInt64(info[2])](c10d::Store& store) {
    // Asked to add to a value that is not a number, TCPStore's server drops the connection.
    TORCH_CHECK_TYPE(!store.check({key}) || isInteger(store.get_to_str(key)), "The store's key \"", key,
                     "\" does not hold a number to add to.");
    return store.add(key, amount);
  });
}

void storeCompareSet(Arguments info) {
  withStore(info, [key = toString(info[1]), expected = toValue(info[2]), desired = toValue(info[3])](
                      c10d::Store& store) { return store.compareSet(key, expected, desired); });
}

void storeCheck(Arguments info) {
  withStore(info, [keys = toVector(info[1], toString)](c10d::Store& store) { return store.check(keys); });
}

void storeDeleteKey(Arguments info) {
  withStore(info, [key = toString(info[1])](c10d::Store& store) { return store.deleteKey(key); });
}

void storeNumKeys(Arguments info) {
  withStore(info, [](c10d::Store& store) { return store.getNumKeys(); });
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
