"""Reports how it was started. It fails when the test writes the file fail-ATTEMPT, and ends on `finish`."""

import os
import sys
import time

had_torch = "torch" in sys.modules
first_env = dict(os.environ)
with open("starts", "a") as starts:
    starts.write(".")
os.environ["OMP_NUM_THREADS"] = "2"
os.makedirs("inner", exist_ok=True)
os.chdir("inner")
sys.path.insert(0, "lib")

import torch  # noqa: E402

helper = __import__("helper").where if os.path.exists("lib") else None
os.chdir("..")
os.environ["TORCHDYNAMO_VERBOSE"] = "1"
sys.path.append("/added")

import torch._dynamo  # noqa: E402
import torch.distributed as dist  # noqa: E402
import torch_distributor  # noqa: E402

dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
attempt = torch_distributor.get_context().restart_count
seen = {
    "total": total,
    "threads": torch.get_num_threads(),
    "verbose": torch._dynamo.config.verbose,
    "firstThreads": first_env["OMP_NUM_THREADS"],
    "firstVerbose": first_env.get("TORCHDYNAMO_VERBOSE"),
    "names": sorted(set(first_env) - {"TORCHINDUCTOR_CACHE_DIR"}),
    "path": [folder for folder in sys.path if "_vendor" not in folder],
    "helper": helper,
    "argv": sys.argv,
}
torch_distributor.report({"pid": os.getpid(), "hadTorch": had_torch, "seen": seen})
print(
    f"rank {dist.get_rank()} of {dist.get_world_size()}, {'standby' if had_torch else 'new'}, total {total}"
)
while not os.path.exists("finish"):
    if os.path.exists(f"fail-{attempt}") and dist.get_rank() == 0:
        raise ValueError(f"attempt {attempt} fails")
    time.sleep(0.05)
dist.destroy_process_group()
