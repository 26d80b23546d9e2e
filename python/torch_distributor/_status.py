"""What a rank is doing, as another of its threads sees it: a `RankActivity` of lib/protocol/messages.ts."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import sys
import traceback
from types import FrameType
from typing import Any

_MAX_FRAMES = 60
_C10D = "torch.distributed.distributed_c10d"
_JOINING = ("init_process_group", "new_group")
# The collectives of DDP and FSDP run inside C++, beneath these modules.
_HIDDEN_COLLECTIVES = ("torch.autograd", "torch.nn.parallel", "torch.distributed")


def describe(thread: int, *, with_stack: bool) -> str:
    places = list(traceback.walk_stack(sys._current_frames()[thread]))
    activity: dict[str, object] = {"pid": os.getpid(), "groups": []}
    # This reads private parts of PyTorch, which may be of any version, or only half imported.
    with contextlib.suppress(Exception):
        activity["groups"] = _groups([frame for frame, _ in places])
    if with_stack:
        activity["stack"] = [
            f"{frame.f_code.co_name} ({frame.f_code.co_filename}:{line})"
            for frame, line in places[:_MAX_FRAMES]
        ]
    return json.dumps(activity)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _current_call(frames: list[FrameType]) -> FrameType | None:
    """The function of torch.distributed that was called from outside it, if it has yet to return."""
    inside = itertools.takewhile(
        lambda frame: _module_of(frame).startswith(("torch.", "torch_distributor.")), frames
    )
    calls = [
        frame for frame in inside if _module_of(frame) == _C10D and not frame.f_code.co_name.startswith("_")
    ]
    return calls[-1] if calls else None


def _collectives_started(group: Any) -> int | None:
    try:
        return int(group._get_sequence_number_for_group())
    except RuntimeError:
        return None


def _groups(frames: list[FrameType]) -> list[dict[str, object]]:
    c10d: Any = sys.modules[_C10D]
    call = _current_call(frames)
    name = call.f_code.co_name if call else None
    if name in _JOINING:
        everyone = list(range(int(os.environ["WORLD_SIZE"])))
        return [
            {"id": "python/joining", "ranks": everyone, "running": name, "serial": len(c10d._world.pg_map)}
        ]

    arguments = dict(call.f_locals) if call else {}
    called_group = arguments.get("group") or c10d._world.default_pg
    may_be_waiting = _module_of(frames[0]).startswith(_HIDDEN_COLLECTIVES)
    groups = []
    for group, ranks in list(c10d._world.pg_group_ranks.items()):
        if group == c10d.GroupMember.NON_GROUP_MEMBER:
            continue
        started = _collectives_started(group)
        activity = {"id": f"python/{group.group_name}", "ranks": list(ranks), "serial": started or 0}
        if call and group is called_group:
            activity["running"] = name
            peer = arguments.get("dst" if name == "send" else "src")
            if name in ("send", "recv") and peer is not None:
                activity["peer"] = peer
        elif started is not None:
            activity["started"] = started
            # NCCL only queues its work, and the rank then blocks wherever it first needs a result.
            activity["mayBeWaiting"] = not call and (may_be_waiting or c10d.get_backend(group) == "nccl")
        groups.append(activity)
    return groups
