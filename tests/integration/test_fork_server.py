"""A forked command must behave like one in a new interpreter, as other tests rely on that."""

import os
import resource
import signal
import subprocess

import pytest
import toy

ECHO_SCRIPT = """
import atexit, os, resource, sys
atexit.register(print, "exit handler")
print(sys.argv, os.getcwd(), os.environ["GREETING"], sys.stdin.read(), "onmt" in sys.modules)
print(resource.getrlimit(resource.RLIMIT_FSIZE))
sys.exit("message")
"""


def test_forked_command_matches_new_interpreter(tmp_path):
    (tmp_path / "subdirectory").mkdir()
    options = {
        "check": False,
        "cwd": "subdirectory",
        "env": os.environ | {"GREETING": "hello"},
        "input": "你好",
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**8, 10**8)),
    }
    expected = toy.run_command("python", "-c", ECHO_SCRIPT, 1, fresh=True, **options)
    forked = toy.run_command("python", "-c", ECHO_SCRIPT, 1, fresh=False, **options)
    assert expected.returncode == 1
    assert vars(forked) == vars(expected)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_forked_command_receives_signals(signal_number):
    arguments = ["-c", "input()"]
    with toy.start_command("python", *arguments, fresh=False, stdin=subprocess.PIPE) as process:
        assert process.poll() is None
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=0.01)
        process.send_signal(signal_number)
        assert process.wait() == -signal_number
