"""What a new interpreter imports, and how it handles Ctrl-C during the imports."""

import os
import signal

import pytest
import toy

LIST_IMPORTS_SCRIPT = """
import sys
from onmt_wr.decoding.loading import load_translator
load_translator(sys.argv[1])
print(*sys.modules)
"""


@pytest.mark.slow
def test_loading_translator_skips_slow_imports(model, tmp_path):
    # Empty modules, so that the result does not depend on which extras are installed.
    for library_name in ("fasttext", "spacy"):
        toy.write_lines(tmp_path / f"{library_name}.py", [])
    result = toy.run_command("python", "-c", LIST_IMPORTS_SCRIPT, model, fresh=True)
    imported_modules = set(result.stdout.split())
    assert "onmt.transforms.terminology" in imported_modules
    assert not imported_modules & {"fasttext", "spacy", "torch._dynamo"}


def test_ctrl_c_during_imports_prints_no_traceback(tmp_path):
    toy.write_lines("mocks/torch.py", ["import signal", "signal.raise_signal(signal.SIGINT)"])
    python_path = [str(tmp_path / "mocks"), os.environ.get("PYTHONPATH", ".")]
    result = toy.run_command(
        "onmt_train",
        fresh=True,
        check=False,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(python_path)},
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert result.stderr == "Interrupted.\n"
    assert result.returncode == 128 + signal.SIGINT
