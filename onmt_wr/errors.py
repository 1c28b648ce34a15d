"""Errors that the user can fix, and how a command reports them."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from types import FrameType

# By the shell's convention, a process that signal N stops has the exit code 128 + N.
_SIGNAL_EXIT_CODE_OFFSET = 128
_SIGPIPE = getattr(signal, "SIGPIPE", 13)  # Windows does not define it
_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2


class UserError(Exception):
    """An error in the user's input. A command prints its message without a traceback."""


def raise_if_errors(messages: Iterable[str]) -> None:
    """Raise one `UserError` that lists every distinct message, if there are any."""
    unique_messages = list(dict.fromkeys(messages))
    if len(unique_messages) == 1:
        raise UserError(unique_messages[0])
    if unique_messages:
        message_list = "\n".join(f"  - {message}" for message in unique_messages)
        raise UserError(f"{len(unique_messages)} problems:\n{message_list}")


def format_unknown_name_error(kind: str, name: object, valid_names: Iterable[str]) -> str:
    """Return a message such as "unknown option 'sed'; did you mean 'seed'?"."""
    message = f"unknown {kind} '{name}'"
    close_matches = get_close_matches(str(name), list(valid_names), n=1, cutoff=0.4)
    if close_matches:
        message += f"; did you mean '{close_matches[0]}'?"
    return message


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Wrap a whole command: turn user errors, I/O errors and Ctrl-C into a message and an exit."""
    _restore_startup_settings()
    with _suppress_background_io_errors():
        try:
            yield
            print(end="", flush=True)  # a closed pipe must raise here, and not at exit
        except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
            # Python flushes stdout again at exit, which would raise again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT_DESCRIPTOR)
            sys.exit(_SIGNAL_EXIT_CODE_OFFSET + _SIGPIPE)
        except (UserError, OSError) as error:
            sys.exit(f"error: {error}")
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            sys.exit(_SIGNAL_EXIT_CODE_OFFSET + signal.SIGINT)


def exit_immediately(signal_number: int, _frame: FrameType | None) -> None:
    """Handle SIGINT during imports, which can turn a `KeyboardInterrupt` into any other error."""
    os.write(_STDERR_DESCRIPTOR, b"Interrupted.\n")
    os._exit(_SIGNAL_EXIT_CODE_OFFSET + signal_number)


def _restore_startup_settings() -> None:
    """Undo the changes that plugin/start_up.py makes for the duration of the imports."""
    gc.enable()
    if signal.getsignal(signal.SIGINT) is exit_immediately:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _suppress_background_io_errors() -> Iterator[None]:
    """Hide the tracebacks that log handlers and TensorBoard's thread print on a full disk."""
    previous_raise_exceptions = logging.raiseExceptions
    previous_excepthook = threading.excepthook

    def report_unless_os_error(failure: threading.ExceptHookArgs) -> None:
        if not isinstance(failure.exc_value, OSError):
            previous_excepthook(failure)

    logging.raiseExceptions = False
    threading.excepthook = report_unless_os_error
    try:
        yield
    finally:
        logging.raiseExceptions = previous_raise_exceptions
        threading.excepthook = previous_excepthook
