"""Starting the training processes: from `world_size` and `gpu_ranks`, or under torchrun."""

import gc
import logging
import os
import sys
from collections.abc import Callable
from datetime import timedelta

import torch
from onmt.utils.logging import init_logger
from torch import distributed, multiprocessing

from onmt_wr.config.log import configure_logging
from onmt_wr.config.schema import DeviceConfig, LogConfig
from onmt_wr.errors import exit_on_user_error
from onmt_wr.signals import handle_stop_signals
from onmt_wr.training.distributed import ProcessGroup

type Job = Callable[[ProcessGroup], None]

# The other processes wait while the main process tokenizes and validates, which can take hours.
_COLLECTIVE_TIMEOUT = timedelta(hours=6)


def launch_processes(job: Job, devices: DeviceConfig, log_config: LogConfig) -> None:
    """Run `job` in every training process of this machine, and wait until all have finished."""
    if devices.world_size == 1:
        job(ProcessGroup(gpu_index=0 if devices.gpu_ranks else None))
    elif distributed.is_torchelastic_launched():
        rank = int(os.environ["RANK"])
        local_rank = int(os.environ["LOCAL_RANK"])
        _run_in_process_group(job, devices, rank, local_rank, "env://")
    else:
        _spawn_workers(job, devices, log_config)


def _spawn_workers(job: Job, devices: DeviceConfig, log_config: LogConfig) -> None:
    process_count = len(devices.gpu_ranks) if devices.gpu_ranks else devices.world_size
    thread_count = max(1, torch.get_num_threads() // process_count)
    context = multiprocessing.spawn(
        _run_worker, (job, devices, log_config, thread_count), process_count, join=False
    )

    def forward_stop_signal(_signal_number: int, _frame: object) -> None:
        # A signal to one worker stops all workers at the same step.
        context.processes[0].terminate()

    try:
        with handle_stop_signals(forward_stop_signal):
            while not context.join():
                pass
    except multiprocessing.ProcessExitedException as error:
        if error.exit_code > 0:
            sys.exit(error.exit_code)
        sys.exit(128 - error.exit_code)  # a negative exit code is a signal number


def _run_worker(
    local_rank: int, job: Job, devices: DeviceConfig, log_config: LogConfig, thread_count: int
) -> None:
    """The entry point of a spawned process."""
    torch.set_num_threads(thread_count)
    rank = devices.gpu_ranks[local_rank] if devices.gpu_ranks else local_rank
    configure_logging(vars(log_config) if rank == 0 else {})
    init_method = f"tcp://{devices.master_ip}:{devices.master_port}"
    with exit_on_user_error():
        _run_in_process_group(job, devices, rank, local_rank, init_method)


def _run_in_process_group(
    job: Job, devices: DeviceConfig, rank: int, local_rank: int, init_method: str
) -> None:
    processes = ProcessGroup(rank, devices.world_size)
    if not processes.is_main:
        init_logger(log_level=logging.ERROR)
    backend = "gloo"
    if devices.gpu_ranks:
        processes.gpu_index = local_rank
        torch.cuda.set_device(local_rank)
        backend = f"cpu:gloo,cuda:{devices.gpu_backend}"
    distributed.init_process_group(
        backend, init_method, _COLLECTIVE_TIMEOUT, world_size=devices.world_size, rank=rank
    )
    exit_code = None
    try:
        job(processes)
    except SystemExit as error:
        # Exit later: the traceback references the trainer, which keeps the process group alive.
        exit_code = error.code
    finally:
        gc.collect()  # gloo's threads abort the process if they outlive the interpreter
        distributed.destroy_process_group()
    if exit_code is not None:
        sys.exit(exit_code)
