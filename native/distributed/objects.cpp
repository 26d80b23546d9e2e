#include "distributed/objects.hpp"

#include <algorithm>

namespace td {
namespace {

void step(Group& group, Kind kind, Bytes output, Bytes input, int root = 0) {
  Operation operation{{.kind = kind, .purpose = Purpose::Object, .peer = root}};
  operation.timeout = group.timeout;
  group.execute(Request(operation, {output, c10::kByte}, {input, c10::kByte}, group.members));
}

}  // namespace

std::vector<Blob> allGatherBlobs(Group& group, Blob ours) {
  size_t length = ours.size();
  std::vector<size_t> lengths(group.members.size());
  step(group, Kind::AllGather, bytesOf(lengths), bytesOf(length));

  ours.resize(std::ranges::max(lengths));
  Blob padded(ours.size() * lengths.size());
  step(group, Kind::AllGather, padded, ours);

  std::vector<Blob> blobs;
  for (const std::byte* start = padded.data(); const size_t bytes : lengths) {
    blobs.emplace_back(start, start + bytes);
    start += ours.size();
  }
  return blobs;
}

Blob broadcastBlob(Group& group, Blob blob, int root) {
  size_t length = blob.size();
  step(group, Kind::Broadcast, bytesOf(length), {}, root);
  blob.resize(length);
  step(group, Kind::Broadcast, blob, {}, root);
  return blob;
}

}  // namespace td
