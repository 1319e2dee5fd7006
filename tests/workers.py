"""Starts the processes of a test on several devices. Each worker writes its results to rank_N.pickle."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_all(folder, environments, module, arguments=()):
    """Each worker's results."""
    command = [sys.executable, "-m", module, *arguments]
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    shared = {**os.environ, "TMPDIR": str(folder), "PYTHONPATH": path}
    processes = [subprocess.Popen(command, cwd=folder, env=shared | each) for each in environments]
    try:
        for process in processes:
            assert process.wait(timeout=600) == 0
    finally:
        for process in processes:
            process.kill()
    return [pickle.loads(file.read_bytes()) for file in sorted(folder.glob("rank_*.pickle"))]


def run_workers(folder, count, module, arguments=()):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    cluster = {"MS_WORKER_NUM": str(count), "MS_SCHED_HOST": "127.0.0.1", "MS_SCHED_PORT": str(port)}
    workers = [{**cluster, "MS_ROLE": "MS_WORKER", "MS_NODE_ID": str(rank)} for rank in range(count)]
    return run_all(folder, [*workers, {**cluster, "MS_ROLE": "MS_SCHED"}], module, arguments)
