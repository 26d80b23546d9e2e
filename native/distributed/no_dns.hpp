#pragma once

#include <c10/util/Logging.h>
#include <resolv.h>

#include <utility>

namespace td {

// TCPStore's client looks up its server's name, for log messages alone. Where the name server does not
// answer, that stalls even a job on loopback for many seconds. While this object exists, its thread has no
// name server, and c10d's warning about the failed look-up is muted.
class NoDns {
 public:
  NoDns() {
    res_init();
    nameServers_ = std::exchange(_res.nscount, 0);
    if (muted_) FLAGS_caffe2_log_level = c10::GLOG_ERROR;
  }
  NoDns(const NoDns&) = delete;

  ~NoDns() {
    _res.nscount = nameServers_;
    if (muted_) FLAGS_caffe2_log_level = c10::GLOG_WARNING;
  }

 private:
  const bool muted_ = FLAGS_caffe2_log_level == c10::GLOG_WARNING;
  int nameServers_;
};

}  // namespace td
