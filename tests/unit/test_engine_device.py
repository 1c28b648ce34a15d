"""The device that the Hugging Face engine loads its model on."""

import sys
from unittest.mock import MagicMock

import pytest
import toy

from onmt_wr.corpora import engines
from onmt_wr.kernels import gpus


@pytest.fixture
def mock_model(monkeypatch):
    """Replace `transformers` with a mock, and return the model that it loads."""
    transformers = MagicMock()
    tokenizer = MagicMock(spec=["get_vocab", "model_max_length"], model_max_length=512)
    tokenizer.get_vocab.return_value = {}
    transformers.AutoTokenizer.from_pretrained.return_value = tokenizer
    monkeypatch.setitem(sys.modules, "transformers", transformers)
    return transformers.AutoModelForSeq2SeqLM.from_pretrained.return_value


@pytest.mark.parametrize(
    ("options", "expected_device"), [({}, "cpu"), ({"device": "cuda"}, "cuda")]
)
def test_engine_uses_requested_device(mock_model, monkeypatch, options, expected_device):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    engines.load_hugging_face_engine("model", ["en", "de"], "", 1, **options)
    mock_model.to.assert_called_once_with(expected_device)


@pytest.mark.parametrize(("gpu_error", "expected_device"), [(None, "cuda"), ("no kernels", "cpu")])
def test_pivot_command_uses_gpu_only_if_it_works(
    mock_model, monkeypatch, gpu_error, expected_device
):
    monkeypatch.setattr(gpus, "diagnose_gpu", lambda index: gpu_error)
    toy.write_lines("empty.txt", [])
    with pytest.raises(SystemExit, match="no pairs are left"):
        toy.run_cli("data", "pivot", "empty.txt", "--from", "en", "--to", "de", "--out", "out")
    mock_model.to.assert_called_once_with(expected_device)
