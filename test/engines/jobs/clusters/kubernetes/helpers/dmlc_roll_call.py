"""A stand-in for MXNet: all call the scheduler where the DMLC variables say, and hear who else did."""

import os
import socket
import time

root = (os.environ["DMLC_PS_ROOT_URI"], int(os.environ["DMLC_PS_ROOT_PORT"]))
role = os.environ["DMLC_ROLE"]
pod = socket.gethostname().split("-", 3)[3]

if role == "scheduler":
    server = socket.create_server(root)
    count = int(os.environ["DMLC_NUM_WORKER"]) + int(os.environ["DMLC_NUM_SERVER"])
    callers = [server.accept()[0] for _ in range(count)]
    pods = sorted(caller.makefile().readline().strip() for caller in callers)
    for caller in callers:
        caller.sendall(f"{pod} saw {' '.join(pods)}\n".encode())
else:
    while (connection := socket.socket()).connect_ex(root) != 0:
        time.sleep(0.1)
    connection.sendall(f"{pod}\n".encode())
    answer = connection.makefile().readline()

if role == "worker":
    print(answer, end="")
else:
    time.sleep(1e6)
