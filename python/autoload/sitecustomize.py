"""Python imports this as it starts. In a rank, it starts the thread that says what the rank is doing.

The thread imports nothing until the agent first asks, so a rank starts no later for it. Under `standbyRanks`,
this is also where a standby waits.
"""

import _socket
import _thread
import atexit
import contextlib
import os
import sys
from importlib.machinery import PathFinder

# Python ends its other threads as it shuts down, and that aborts the process if one is inside PyTorch's C++.
# So the exit takes this lock, and keeps it.
_answering = _thread.allocate_lock()


def _answer_agent(path: str, rank: str, main_thread: int) -> None:
    # The other side of this is lib/jobs/agent/status.ts. Training goes on, whatever fails here.
    with contextlib.suppress(Exception):
        agent = _socket.socket(_socket.AF_UNIX)
        agent.settimeout(None)
        agent.connect(path)
        activity = "null"
        while True:
            agent.sendall(f'{{"type":"status","rank":{rank},"activity":{activity}}}\n'.encode())
            question = agent.recv(4096)
            if b'"wantsStack"' not in question:
                return
            with _answering:
                from torch_distributor._status import describe

                activity = describe(main_thread, with_stack=b"true" in question)


def _run_hidden_module() -> None:
    """Python imports only the first sitecustomize on its path, and the system may have one too."""
    here = os.path.dirname(__file__)
    later = sys.path[sys.path.index(here) + 1 :]
    spec = PathFinder.find_spec(
        __name__, [folder for folder in later if os.path.basename(folder) != "autoload"]
    )
    if spec and spec.loader:
        from importlib.util import module_from_spec

        module = sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(module)


def _stand_by() -> None:
    try:
        from torch_distributor._standby import stand_by

        stand_by()
    except BaseException:
        # After an error here Python would go on to the script, which a standby must not run.
        os._exit(1)


def _follow_standby_variable() -> None:
    value = os.environ.pop("TORCH_DISTRIBUTOR_STANDBY", None)
    if value == "is-one":
        _stand_by()
    elif value == "gets-one":
        from torch_distributor._standby import watch_imports

        watch_imports()


def _start_status_thread() -> None:
    rank = os.environ.pop("TORCH_DISTRIBUTOR_STATUS_RANK", None)
    if rank:
        atexit.register(_answering.acquire, timeout=1)
        _thread.start_new_thread(
            _answer_agent, (os.environ["TORCH_DISTRIBUTOR_SOCKET"], rank, _thread.get_ident())
        )


try:
    _run_hidden_module()
finally:
    _follow_standby_variable()
    _start_status_thread()
