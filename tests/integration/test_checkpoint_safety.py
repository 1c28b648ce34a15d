"""Loading a checkpoint never executes its code, and an unsupported version is rejected."""

import os
import pickle
from pathlib import Path

import pytest
import torch
import toy

from onmt_wr import checkpoints
from onmt_wr.errors import UserError
from onmt_wr.plugin import patches


class Payload:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.parametrize(
    "command_line",
    [
        "onmt_translate -model bad.pt -src input.txt",
        "onmt_train -config config.yaml -train_from bad.pt",
        "onmt_average_models -m bad.pt bad.pt -o out.pt",
        "onmt_release_model -m bad.pt -o out --format ctranslate2",
    ],
)
def test_command_does_not_execute_pickled_code(tmp_path, model, command_line):
    torch.save(checkpoints.load_checkpoint(model) | {"optim": Payload()}, "bad.pt")
    toy.write_config(tmp_path)
    toy.write_lines("input.txt", ["saya"])
    result = toy.run_command(*command_line.split(), check=False)
    assert result.returncode == 1
    assert "posix.mkdir" in result.stderr
    assert "Traceback" not in result.stderr
    assert not Path("executed").exists()


def test_other_file_types_are_rejected(model):
    Path("pickle.pt").write_bytes(pickle.dumps(Payload()))
    torch.save(Payload(), "legacy.pt", _use_new_zipfile_serialization=False)
    Path("truncated.pt").write_bytes(model.read_bytes()[:5000])
    torch.save({"weight": torch.ones(1)}, "other.pt")
    for name in ("pickle.pt", "legacy.pt", "truncated.pt", "other.pt", "missing.pt"):
        with pytest.raises(UserError, match=f"cannot load the checkpoint {name}"):
            checkpoints.load_checkpoint(name)
    assert not Path("executed").exists()


def test_stored_tokenizer_options_are_not_evaluated(model, tmp_path):
    checkpoint = checkpoints.load_checkpoint(model)
    options = checkpoint["opt"].onmt_wr["tokenization"]["options"]
    options["src_onmttok_kwargs"] = "open('executed', 'w')"
    checkpoints.save_checkpoint(checkpoint, "bad.pt")
    with pytest.raises(UserError, match="cannot set up the transforms"):
        toy.run_translate("bad.pt", ["saya"], tmp_path)
    assert not Path("executed").exists()


def test_newer_checkpoint_format_is_rejected(model):
    checkpoint = checkpoints.load_checkpoint(model)
    assert checkpoint["opt"].onmt_wr["format"] == checkpoints.CHECKPOINT_FORMAT
    checkpoint["opt"].onmt_wr["format"] += 1
    checkpoints.save_checkpoint(checkpoint, "newer.pt")
    with pytest.raises(UserError, match="the highest supported is"):
        checkpoints.load_checkpoint("newer.pt")


def test_other_opennmt_version_is_rejected(monkeypatch):
    monkeypatch.setattr(patches, "version", lambda _: "3.4.3")
    with pytest.raises(SystemExit, match="OpenNMT-py 3.5.1, and 3.4.3 is installed"):
        patches.install()
