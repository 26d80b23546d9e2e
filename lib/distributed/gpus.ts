// Whether a group's CUDA tensors go through NCCL. Ranks that decided this alone could differ, and would then wait for
// each other on different transports. So each rank with a GPU claims it in the store, under these keys:
//
//   gpu/ID   How many ranks have claimed this GPU.
//   gpus     How many different GPUs are claimed.
//   claims   How many ranks have claimed one. A Python rank never does.
//   reads    How many of those have read the two counts.

import { addon } from "../addon/addon.js";
import { placeInJob } from "../rank/launchers.js";
import { checkInteger } from "../support/validation/arguments.js";
import { warnOnce } from "../support/validation/warnings.js";
import type { Placement } from "./environment.js";
import type { Rendezvous } from "./rendezvous.js";
import { stateOf } from "./stores/store.js";
import { poll } from "./waiting.js";

/** The GPU that this rank offers to NCCL, if any. `namedNccl` says that the user asked for that backend. */
export function chooseGpu(placement: Placement, namedNccl: boolean): number | undefined {
  const { rank, worldSize, localRank, localWorldSize = 0 } = placement;
  const job = placeInJob();
  const given = job?.rank === rank && job.worldSize === worldSize ? job.device : undefined;
  if (given === "cpu" && !namedNccl) return undefined;

  const devices = addon.cudaDeviceCount();
  if (devices === 0) {
    if (!namedNccl) return undefined;
    throw new Error(
      'The "nccl" backend needs a GPU and a CUDA build of libtorch, which `torch-distributor setup --cuda` ' +
        'fetches. Without a GPU, use "auto".',
    );
  }
  const index = Number(given?.slice("cuda:".length));
  if (given !== "cpu" && index < devices) return index;
  checkInteger("LOCAL_RANK", localRank, 0);
  // Fewer GPUs than ranks may mean that each rank is shown only its own, as under Slurm's --gpus-per-task.
  return devices >= Math.max(localRank + 1, localWorldSize) ? localRank : addon.cudaDevice();
}

export async function claimGpu({ store }: Rendezvous, device: number): Promise<void> {
  // NCCL lets ranks share a GPU if this variable gives them different hosts.
  const id = `${process.env.NCCL_HOSTID ?? ""}/${addon.gpuUuid(device).toString("hex")}`;
  if ((await store.add(`gpu/${id}`, 1)) === 1) await store.add("gpus", 1);
  await store.add("claims", 1);
}

async function readCounts({ store }: Rendezvous): Promise<{ gpus: number; claims: number }> {
  const counts = { gpus: await store.add("gpus", 0), claims: await store.add("claims", 0) };
  await store.add("reads", 1);
  return counts;
}

/** Keeps the store's server from exiting before the ranks that claimed a GPU have read the counts. */
async function waitForReaders({ store, timeoutMs }: Rendezvous): Promise<void> {
  const claims = await store.add("claims", 0);
  if (claims > 0) await poll(timeoutMs, async () => (await store.add("reads", 0)) >= claims);
}

/** Whether every member has a GPU of its own. Call it once all members have come. */
export async function agreeOnNccl(
  rendezvous: Rendezvous,
  hasClaimed: boolean,
  namedNccl: boolean,
): Promise<boolean> {
  const counts = hasClaimed ? await readCounts(rendezvous) : undefined;
  if (stateOf(rendezvous.store).isServer) await waitForReaders(rendezvous);
  if (!counts) return false;

  const { gpus, claims } = counts;
  const size = rendezvous.members.ranks.length;
  if (namedNccl && gpus < claims) {
    throw new Error(
      `The "nccl" backend needs a GPU for each rank, but ${claims} ranks share ${gpus}. ` +
        'Start fewer ranks on each host, or use "auto".',
    );
  }
  if (namedNccl && claims < size) {
    warnOnce(
      `Only ${claims} of ${size} ranks are Node processes with a GPU for NCCL, so the group does not use "nccl". ` +
        "CUDA tensors go through host memory.",
    );
  }
  return gpus === size;
}
