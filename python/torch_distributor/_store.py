"""Lets a script open stores in any way while an agent serves the job's. lib/rank/agent-store.ts is its twin.

With TORCHELASTIC_USE_AGENT_STORE set, PyTorch takes every rendezvous for one at the launcher's store, so a
script that meets on a port of its own would wait for a server that nobody starts.
"""

from __future__ import annotations

import functools
import inspect
import json
import os
import socket
import sys
from typing import Any

import torch.distributed as dist

from . import _ask_agent

# The other side of this is lib/protocol/rank.ts.
_STORE_VARIABLE = "TORCH_DISTRIBUTOR_STORE"
_USE_AGENT_STORE = "TORCHELASTIC_USE_AGENT_STORE"


def install() -> None:
    """Called at the end of `import torch`, through the entry point in python/autoload/."""
    if _agent_store() and dist.is_available():
        _patch_tcp_store()
        _patch_rendezvous()
        if os.environ.get("RANK") == "0":
            _take_master_port_on_bind()


def _agent_store() -> dict[str, Any]:
    store: dict[str, Any] = json.loads(os.environ.get(_STORE_VARIABLE) or "{}")
    return store


def _is_agents(host: str, port: int) -> bool:
    """Across hosts, another name may be another host. If not, c10d finds the port taken, and connects."""
    store = _agent_store()
    is_one_host = os.environ.get("GROUP_WORLD_SIZE") == "1"
    return port == store.get("port") and (is_one_host or host == store["address"])


def _patch_tcp_store() -> None:
    """Makes a TCPStore on the master port a client of the agent's, under any of this host's names."""
    initialize: Any = dist.TCPStore.__init__

    @functools.wraps(initialize)
    def open_store(self: dist.TCPStore, *args: Any, **options: Any) -> None:
        named = dict(zip(("host_name", "port", "world_size", "is_master"), args, strict=False))
        given = {**named, **options}
        if not _is_agents(given.get("host_name", ""), given.get("port", -1)):
            initialize(self, *args, **options)
            return
        given |= {"host_name": _agent_store()["address"], "is_master": False}
        initialize(self, *(given.pop(name) for name in named), *args[len(named) :], **given)

    dist.TCPStore.__init__ = open_store  # type: ignore[method-assign]


def _patch_rendezvous() -> None:
    # The attribute torch.distributed.rendezvous is a function of the same name.
    rendezvous: Any = sys.modules["torch.distributed.rendezvous"]
    create = getattr(rendezvous, "_create_c10d_store", None)
    if create is None:
        return

    @functools.wraps(create)
    def create_store(*args: Any, **options: Any) -> Any:
        given = inspect.signature(create).bind(*args, **options).arguments
        if _is_agents(given["hostname"], given["port"]):
            return _without_earlier_keys(create(*args, **options), given["rank"], given["world_size"])
        return dist.TCPStore(
            given["hostname"],
            given["port"],
            given["world_size"],
            is_master=given["rank"] == 0,
            timeout=given["timeout"],
            multi_tenant=True,
            use_libuv=given.get("use_libuv", True),
        )

    rendezvous._create_c10d_store = create_store


def _without_earlier_keys(store: dist.Store, rank: int, world_size: int) -> dist.Store:
    """The store outlives destroy_process_group(), and the next group would read the last one's addresses."""
    visit = store.add(f"python/visits/{world_size}/{rank}", 1)
    if visit == 1 and str(world_size) == os.environ.get("WORLD_SIZE"):
        # Node ranks look for the first group's keys under no prefix.
        return store
    return dist.PrefixStore(f"python/{world_size}/{visit}", store)


def _take_master_port_on_bind() -> None:
    """Rank 0 may put a server of its own on the master port, unless a rank has used the store already."""
    bind = socket.socket.bind

    def take_and_bind(self: socket.socket, address: Any) -> None:
        is_master_port = isinstance(address, tuple) and address[1:2] == (_agent_store().get("port"),)
        if is_master_port and _ask_agent({"type": "release-port"}).get("released"):
            os.environ[_USE_AGENT_STORE] = "False"
            del os.environ[_STORE_VARIABLE]
        bind(self, address)

    socket.socket.bind = take_and_bind  # type: ignore[method-assign, assignment]
