"""Runs Python commands in processes forked from a server that has already imported torch.

Importing torch takes several seconds, and a fork takes milliseconds. The server imports
third-party libraries only, so each command still imports OpenNMT-py and onmt_wr itself.

For each command, the server forks a monitor, and the monitor forks the command. The monitor
reports the command's process ID and then its wait status to the client, which is not the
command's parent and so cannot call `waitpid`.
"""

import atexit
import functools
import gc
import importlib
import io
import os
import random
import runpy
import signal
import socket
import subprocess
import sys
import threading
import traceback
import types
import warnings
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import cloudpickle

PRELOADED_MODULES = [
    "torch",
    "torch._dynamo",  # imported by torch's optimisers
    "ctranslate2",
    "flask",
    "jieba",
    "langcodes",
    "numba",
    "pyonmttok",
    "rapidfuzz",
    "regex",
    "sacrebleu",
    "scipy.sparse.linalg",
    "waitress",
    "yaml",
]
INHERITED_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
# The interpreter or a preloaded library reads variables with these prefixes once, at start-up.
STARTUP_VARIABLE_PREFIXES = ("PYTHON", "LANG", "LC_", "LD_", "ATEN_", "ONEDNN_", "MKL_")
UNSUPPORTED_POPEN_OPTIONS = {"executable", "shell", "pass_fds", "process_group", "umask", "user"}
INITIAL_ENVIRONMENT = dict(os.environ)


@dataclass
class CommandRequest:
    arguments: list[str]
    working_directory: str
    environment: dict[str, str]
    ignored_signals: list[int]
    start_new_session: bool
    preexec_fn: object


def select_startup_variables(environment):
    return {
        name: value
        for name, value in environment.items()
        if name.startswith(STARTUP_VARIABLE_PREFIXES) and name != "PYTHONPATH"
    }


def can_fork(popen_options):
    """Whether a forked process would behave like `subprocess.Popen(..., **popen_options)`."""
    if UNSUPPORTED_POPEN_OPTIONS & popen_options.keys():
        return False
    requested_variables = select_startup_variables(popen_options["env"])
    return requested_variables == select_startup_variables(INITIAL_ENVIRONMENT)


@functools.cache
def connect_to_server():
    """Start the server on first use and return its socket. It exits when the socket closes."""
    client_socket, server_socket = socket.socketpair()
    with server_socket:
        server = subprocess.Popen(
            [sys.executable, __file__, str(server_socket.fileno())],
            stdin=subprocess.DEVNULL,
            pass_fds=[server_socket.fileno()],
            env=INITIAL_ENVIRONMENT | {"OMP_NUM_THREADS": "1"},
        )
    atexit.register(server.wait)
    atexit.register(client_socket.close)
    return client_socket


class ForkedProcess(subprocess.Popen):
    """A `Popen` for a console script, `python -c` or `python -m`, started by the fork server."""

    def _execute_child(
        self,
        arguments,
        _executable,
        preexec_fn,
        _close_fds,
        _pass_fds,
        working_directory,
        environment,
        _startupinfo,
        _creationflags,
        _shell,
        child_stdin,
        parent_stdin,
        parent_stdout,
        child_stdout,
        parent_stderr,
        child_stderr,
        _restore_signals,
        _gid,
        _gids,
        _uid,
        _umask,
        start_new_session,
        _process_group,
    ):
        request = CommandRequest(
            arguments=[str(argument) for argument in arguments],
            working_directory=os.path.abspath(working_directory or "."),
            environment={name: os.fspath(value) for name, value in environment.items()},
            ignored_signals=[
                number for number in INHERITED_SIGNALS if signal.getsignal(number) == signal.SIG_IGN
            ],
            start_new_session=start_new_session,
            preexec_fn=preexec_fn,
        )
        # -1 means that the child inherits this process's stream.
        stream_descriptors = [
            inherited if requested == -1 else requested
            for inherited, requested in enumerate([child_stdin, child_stdout, child_stderr])
        ]
        client_socket, monitor_socket = socket.socketpair()
        with monitor_socket:
            descriptors = [monitor_socket.fileno(), *stream_descriptors]
            socket.send_fds(connect_to_server(), [b"."], descriptors)
        self._close_pipe_fds(
            child_stdin, parent_stdin, parent_stdout, child_stdout, parent_stderr, child_stderr
        )
        self._monitor = Connection(client_socket.detach())
        self._monitor.send_bytes(cloudpickle.dumps(vars(request)))
        self.pid = self._monitor.recv()
        self._child_created = True

    def _try_wait(self, wait_flags):
        if wait_flags & os.WNOHANG and not self._monitor.poll():
            return 0, 0
        wait_status = self._monitor.recv()
        self._monitor.close()
        return self.pid, wait_status

    def _internal_poll(self, _deadstate=None):
        if self._waitpid_lock.acquire(blocking=False):
            try:
                if self.returncode is None and self._monitor.poll():
                    _, wait_status = self._try_wait(0)
                    self._handle_exitstatus(wait_status)
            finally:
                self._waitpid_lock.release()
        return self.returncode


def preload_modules():
    gc.disable()
    sys.dont_write_bytecode = False  # or every command would compile onmt_wr again
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=SyntaxWarning)  # jieba's regular expressions
        import jieba
    for name in PRELOADED_MODULES:
        importlib.import_module(name)

    # Parsing jieba's dictionary takes about a second. Each command gets the parsed dictionary.
    default_dictionary = jieba.Tokenizer.gen_pfdict(jieba.Tokenizer().get_dict_file())
    default_dictionary_path = Path(jieba.__file__).with_name(jieba.DEFAULT_DICT_NAME)
    parse_dictionary = jieba.Tokenizer.gen_pfdict

    def get_parsed_dictionary(file):
        if getattr(file, "name", None) != str(default_dictionary_path):
            return parse_dictionary(file)
        file.close()
        return default_dictionary

    jieba.Tokenizer.gen_pfdict = staticmethod(get_parsed_dictionary)
    gc.freeze()
    gc.enable()


def serve_requests(server_socket):
    """Fork a monitor for each request, until the client closes `server_socket`."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the monitors
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        message, descriptors, _, _ = socket.recv_fds(server_socket, 1, 4)
        if not message:
            return
        if os.fork() == 0:
            server_socket.close()
            monitor_command(Connection(descriptors[0]), descriptors[1:])
        for descriptor in descriptors:
            os.close(descriptor)


def monitor_command(client, stream_descriptors):
    """Fork the requested command, and report its process ID and wait status. Never returns."""
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        request = CommandRequest(**cloudpickle.loads(client.recv_bytes()))
        process_id = os.fork()
        if process_id == 0:
            configure_process(request, stream_descriptors)
            client.send(os.getpid())  # only now, as the client may send a signal at once
            client.close()
            run_and_exit(request.arguments)
        for descriptor in stream_descriptors:
            os.close(descriptor)
        _, wait_status = os.waitpid(process_id, 0)
        client.send(wait_status)
    except BrokenPipeError:
        pass  # the client did not wait for the command
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def configure_process(request, stream_descriptors):
    """Give the forked process the state that a new interpreter would start with."""
    import numpy
    import torch

    for standard_descriptor, descriptor in enumerate(stream_descriptors):
        os.dup2(descriptor, standard_descriptor)
        os.close(descriptor)
    sys.stdin = sys.__stdin__ = reopen_stream(sys.stdin, "r")
    sys.stdout = sys.__stdout__ = reopen_stream(sys.stdout, "w")
    sys.stderr = sys.__stderr__ = reopen_stream(sys.stderr, "w")
    os.chdir(request.working_directory)
    os.environ.clear()
    os.environ.update(request.environment)
    python_path = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[1:1] = [os.path.abspath(entry) for entry in python_path if entry]

    for number in INHERITED_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in request.ignored_signals:
        signal.signal(number, signal.SIG_IGN)
    if request.start_new_session:
        os.setsid()
    if request.preexec_fn:
        request.preexec_fn()

    thread_count = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count())
    if thread_count != torch.get_num_threads():
        torch.set_num_threads(thread_count)
    torch.default_generator.seed()
    numpy.random.seed()
    random.seed()


def reopen_stream(stream, mode):
    """A new standard stream, as the old one has cached whether its file is seekable."""
    buffering = 0 if mode == "w" and stream.write_through else -1
    return io.TextIOWrapper(
        open(stream.fileno(), f"{mode}b", buffering, closefd=False),  # noqa: SIM115
        encoding=stream.encoding,
        errors=stream.errors,
        newline="\n",
        line_buffering=stream.line_buffering,
        write_through=stream.write_through,
    )


def run_program(arguments):
    """Run a console script, `python script.py`, `python -c` or `python -m` as `__main__`."""
    if Path(arguments[0]).name.startswith("python"):
        arguments = arguments[1:]
    sys.orig_argv = [sys.executable, *arguments]
    sys.modules["__main__"] = main_module = types.ModuleType("__main__")
    match arguments:
        case ["-c", source, *program_arguments]:
            sys.argv = ["-c", *program_arguments]
            sys.path[0] = ""
            exec(compile(source, "<string>", "exec"), vars(main_module))
        case ["-m", module_name, *program_arguments]:
            sys.argv = ["-m", *program_arguments]
            sys.path[0] = os.getcwd()
            runpy.run_module(module_name, run_name="__main__", alter_sys=True)
        case [script_path, *_]:
            sys.argv = list(arguments)
            sys.path[0] = os.path.dirname(os.path.abspath(script_path))
            runpy.run_path(script_path, run_name="__main__")


def run_and_exit(arguments):
    """Run the program and exit as the interpreter does, but without unloading the modules."""
    exit_code = 0
    try:
        run_program(arguments)
    except SystemExit as system_exit:
        if isinstance(system_exit.code, int):
            exit_code = system_exit.code
        elif system_exit.code is not None:
            print(system_exit.code, file=sys.stderr)
            exit_code = 1
    except BaseException:
        traceback.print_exc()
        exit_code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(exit_code)


if __name__ == "__main__":
    preload_modules()
    serve_requests(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
