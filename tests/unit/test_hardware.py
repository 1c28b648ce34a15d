"""The selection of the compute dtype."""

import platform

import pytest
import torch

from onmt_wr.kernels.hardware import select_compute_dtype


@pytest.mark.parametrize(
    ("model_dtype", "capabilities", "expected"),
    [
        ("auto", {"avx512_bf16": True}, torch.bfloat16),
        ("auto", {"avx512_bf16": False}, torch.float32),
        ("auto", {"neon": True}, torch.float32),
        ("fp16", {"avx512_bf16": True}, torch.bfloat16),
        ("fp32", {"avx512_bf16": True}, torch.float32),
        ("bf16", {"avx512_bf16": False}, torch.bfloat16),
    ],
)
def test_cpu_dtype_follows_capabilities(monkeypatch, model_dtype, capabilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    assert select_compute_dtype(model_dtype, torch.device("cpu")) == expected


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the capability exists only on x86")
def test_torch_reports_the_bf16_capability():
    assert "avx512_bf16" in torch.cpu.get_capabilities()


@pytest.mark.parametrize(
    ("model_dtype", "capability", "expected"),
    [
        ("auto", (8, 0), torch.bfloat16),
        ("auto", (7, 5), torch.float16),
        ("auto", (6, 1), torch.float32),
        ("fp16", (9, 0), torch.float16),
    ],
)
def test_gpu_dtype_follows_compute_capability(monkeypatch, model_dtype, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _device: capability)
    assert select_compute_dtype(model_dtype, torch.device("cuda")) == expected
