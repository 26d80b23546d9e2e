# Usage: node.sh CONTROLLERS:CGROUP... Runs containerd and a kubelet on a test's host, from the files in its disk.
# Both expect to own the machine, so they are shown cgroups, sysctls and state folders that are only theirs.
set -eu

if [ "$1" != --confined ]; then
  for each; do echo 0 > "${each#*:}/cgroup.procs"; done
  exec unshare --cgroup --mount --propagation private bash "$0" --confined "$@"
fi
shift

umount --recursive /sys/fs/cgroup
mount -t tmpfs none /sys/fs/cgroup
for each; do
  mkdir "/sys/fs/cgroup/${each%%:*}"
  mount -t cgroup -o "${each%%:*}" none "/sys/fs/cgroup/${each%%:*}"
done

# The network's settings belong to this host. The others are the machine's, and a kubelet insists on its own values.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" > "$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
[ ! -w /proc/sys/vm/swappiness ]
echo 1 > /proc/sys/net/ipv4/ip_forward

for folder in /var/lib /var/log; do mount -t tmpfs -o size=2G none "$folder"; done

containerd --config containerd.toml &
until ctr --timeout 1s version > /dev/null 2>&1; do sleep 0.1; done
ctr --namespace k8s.io images import "$IMAGE_ARCHIVE"
exec kubelet --config kubelet.json --kubeconfig "$KUBECONFIG" --node-ip "$NODE_ADDRESS"
