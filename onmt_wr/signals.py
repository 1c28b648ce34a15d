"""Handling of the signals that ask a run to save its state and exit."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


def _list_stop_signals() -> list[signal.Signals]:
    stop_signals = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP, and `nohup` ignores it so that the run continues.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stop_signals.append(signal.SIGHUP)
    return stop_signals


STOP_SIGNALS = _list_stop_signals()
_EXIT_TIMEOUT_SECONDS = 4


class _Interruption(BaseException):
    pass


@contextmanager
def handle_stop_signals(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Install `handler` in the context. Only the main thread can; in others this does nothing."""
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        previous_handlers = {number: signal.signal(number, handler) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for signal_number, previous_handler in previous_handlers.items():
            signal.signal(signal_number, previous_handler)


@contextmanager
def defer_stop_signals() -> Iterator[list[int]]:
    """Record stop signals in the yielded list, so that the caller can save its state first."""
    received_signals: list[int] = []

    def record_signal(signal_number: int, _frame: FrameType | None) -> None:
        # A second SIGTERM is deferred too: a scheduler and a parent process may each send one.
        if signal_number == signal.SIGINT and signal.SIGINT in received_signals:
            raise KeyboardInterrupt
        received_signals.append(signal_number)

    with handle_stop_signals(record_signal):
        yield received_signals


def call_until_signal[T](function: Callable[[], T], received_signals: list[int]) -> T | None:
    """Return the result of `function`, or None as soon as `received_signals` has a signal.

    This is for work inside `defer_stop_signals` that changes no state and may take long.
    """

    def interrupt(signal_number: int, _frame: FrameType | None) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 1:
            raise _Interruption

    try:
        with handle_stop_signals(interrupt):
            return None if received_signals else function()
    except _Interruption:
        return None


def _exit_on_signal(signal_number: int, _frame: FrameType | None) -> None:
    if signal_number == signal.SIGINT:
        raise KeyboardInterrupt
    sys.exit(128 + signal_number)


def _enforce_exit(wakeup_socket: socket.socket) -> None:
    """End the process if it outlives a stop signal that is not deferred.

    Python runs a handler only after the current native call, which can take minutes.
    """
    with wakeup_socket:
        while message := wakeup_socket.recv(1):
            signal_number = message[0]
            if signal.getsignal(signal_number) is _exit_on_signal:
                time.sleep(_EXIT_TIMEOUT_SECONDS)
                os._exit(128 + signal_number)


@contextmanager
def exit_on_stop_signals() -> Iterator[None]:
    """Wrap a command, so that a stop signal ends it within seconds and after its cleanup."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    threading.Thread(target=_enforce_exit, args=[receiver], daemon=True).start()
    with sender, handle_stop_signals(_exit_on_signal):
        previous_descriptor = signal.set_wakeup_fd(sender.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous_descriptor)
