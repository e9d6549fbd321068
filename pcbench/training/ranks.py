"""The processes of a training on several devices. The job's own process is its node's first."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import torch
from torch import distributed

from pcbench.errors import InputError, PcbenchError
from pcbench.training import hardware
from pcbench.training.trainer_settings import TrainerSettings


@dataclass(frozen=True)
class Rank:
    node: int = 0
    local: int = 0
    gpus: tuple[int, ...] = ()
    """Of all this node's ranks."""
    address: str = "127.0.0.1"
    port: int = 0

    @classmethod
    def first_on_node(cls, settings: TrainerSettings) -> "Rank":
        gpus: tuple[int, ...] = ()
        if settings.device.type == "cuda":
            first, present = torch.cuda.current_device(), torch.cuda.device_count()
            gpus = tuple(range(first, first + settings.devices))
            if gpus[-1] >= present:
                raise InputError(f"trainer.devices={len(gpus)}, but torch finds {present} GPUs.")
        if settings.num_nodes == 1:
            return cls(gpus=gpus, port=_free_port() if settings.devices > 1 else 0)
        if "SLURM_NODEID" in os.environ:
            from lightning.pytorch.plugins.environments import SLURMEnvironment

            slurm = SLURMEnvironment(auto_requeue=False)
            return cls(slurm.node_rank(), 0, gpus, slurm.main_address, slurm.main_port)
        try:
            node, port = int(os.environ["NODE_RANK"]), int(os.environ["MASTER_PORT"])
            return cls(node, 0, gpus, os.environ["MASTER_ADDR"], port)
        except (KeyError, ValueError):
            raise InputError(
                f"trainer.num_nodes={settings.num_nodes} needs Slurm, or the variables NODE_RANK, "
                "MASTER_ADDR and MASTER_PORT. Set them, and run this command once on each node."
            ) from None


@contextmanager
def other_ranks(work: Callable[[Rank], object], first: Rank, devices: int) -> Iterator[None]:
    """Run `work` in a process for each further device. None outlives the block, or this process."""
    threads, environment = torch.get_num_threads(), dict(os.environ)
    share = max(threads // devices, 1)
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, threads)
        stack.callback(_leave_group, environment)
        for local in range(1, devices):
            command = [sys.executable, "-c", f"import {__name__} as ranks; ranks.serve()"]
            paths = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": str(share)}
            process = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment | paths)
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdin is not None
            pickle.dump((work, replace(first, local=local)), process.stdin)
            process.stdin.flush()
        torch.set_num_threads(share)
        yield


def serve() -> None:
    """Do the work that the node's first rank sends, until its end of the pipe closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the first rank's to answer
    work, rank = pickle.load(sys.stdin.buffer)

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    if rank.gpus:
        torch.cuda.set_device(rank.gpus[rank.local])
    hardware.keep_freed_memory()
    try:
        work(rank)
    except PcbenchError as error:
        sys.exit(f"Error in process {rank.local}: {error}")


def _leave_group(environment: dict[str, str]) -> None:
    """So that the next job of a multirun starts afresh."""
    if distributed.is_available() and distributed.is_initialized():
        distributed.destroy_process_group()
    for name in os.environ.keys() & {"MASTER_ADDR", "MASTER_PORT"} - environment.keys():
        del os.environ[name]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
