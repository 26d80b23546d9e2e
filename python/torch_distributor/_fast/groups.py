"""Puts shared memory in front of each Gloo group whose members share a host.

PyTorch makes the group as it always does, so whatever shared memory cannot take still has Gloo to go to.
"""

from __future__ import annotations

import atexit
import functools
import inspect
import os
import re
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.distributed import Backend, PrefixStore, ProcessGroup, Store
from torch.distributed import distributed_c10d as c10d

_CPU = torch.device("cpu")

# The groups that have shared memory, each with the Gloo backend behind it.
_gloo_of: WeakKeyDictionary[ProcessGroup, Any] = WeakKeyDictionary()


def patch_group_creation() -> None:
    # Not register_backend(): any plug-in changes the default backend of a "cpu:gloo" group.
    Backend.backend_list.append("shm")
    Backend.backend_capability["shm"] = ["cpu"]
    _wrap(c10d, "_new_process_group_helper", _new_group)
    _wrap(ProcessGroup, "_get_backend", _get_backend)
    atexit.register(_settle)


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args, **kw: wrapper(original, *args, **kw)))


def _new_group(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    asked, rank, size = given["backend"], given["group_rank"], given["group_size"]
    backend, is_named = re.subn(r"\bshm\b", "gloo", asked)
    given["backend"] = Backend(backend)
    if rank is None or not _has_gloo_for_cpu(given["backend"]):
        return original(**given)

    store = PrefixStore(f"{given['group_name']}/", given["store"])
    prefix = _announce(store, rank)
    group, group_store = original(**given)
    if is_named:
        c10d._world.pg_map[group] = (asked, group_store)  # for get_backend(), and for subgroups to inherit

    # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps Gloo in checks of its own, which are then what the user wants.
    gloo = group._get_backend(_CPU)
    if group in _gloo_of or not isinstance(gloo, c10d.ProcessGroupGloo):
        return group, group_store
    if is_named or _all_announced(store, prefix, size):
        ranks = given["global_ranks_in_group"] or list(range(size))
        name, description = group.group_name, group.group_desc
        obstacle = torch.ops.torch_distributor.attach(group.boxed(), ranks, prefix)
        if not obstacle:
            _gloo_of[group] = gloo
            # A group keeps these in its backends, and the new one has neither.
            group._set_group_name(name)
            group._set_group_desc(description)
        elif is_named:
            c10d._world.pg_group_ranks[group] = {}  # our caller would add it, and the next line expects it
            c10d.destroy_process_group(group)
            raise RuntimeError(f'The "shm" backend needs all ranks on one host, but {obstacle} Use "gloo".')
    return group, group_store


def _has_gloo_for_cpu(backend: Backend) -> bool:
    """A group has room for one custom backend, so it must not have a plug-in for another device."""
    by_device = c10d.BackendConfig(backend).get_device_backend_map()
    has_plugin = any(name.upper() in Backend._plugins for name in by_device.values())
    return by_device.get("cpu") == Backend.GLOO and not has_plugin


def _announce(store: Store, rank: int) -> str:
    """Says that this rank can share memory, and gives the prefix of the keys for that.

    A store may outlive a group, and the next group then has the same name.
    """
    restart = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    prefix = f"shm/{restart}/{store.add(f'shm/{restart}/visits/{rank}', 1)}"
    store.set(f"{prefix}/can/{rank}", "1")
    return prefix


def _all_announced(store: Store, prefix: str, size: int) -> bool:
    """A member may be a Node rank, or a Python without fastPython, which would never come to the handshake.

    The others announce themselves before Gloo connects them. With TORCH_GLOO_LAZY_INIT one may be late, so
    the first to look decides for all.
    """
    seen = store.check([f"{prefix}/can/{rank}" for rank in range(size)])
    return store.compare_set(f"{prefix}/all", "", str(seen)) == b"True"


def _get_backend(original: Callable[..., Any], group: ProcessGroup, device: torch.device) -> Any:
    """Python asks for a group's backend to read and change its options, and expects Gloo's class."""
    if device.type == "cpu" and group in _gloo_of:
        return _gloo_of[group]
    return original(group, device)


def _settle() -> None:
    for group in list(_gloo_of):
        torch.ops.torch_distributor.settle(group.boxed())
