"""The on-disk cache of compiled kernels."""

import functools
import subprocess
import sys
from importlib import metadata
from unittest import mock

import pytest
import torch

from onmt_wr.kernels import dropout
from onmt_wr.kernels.native import cache, compiler, launch

compile_kernel_once = functools.cache(compiler.compile_kernel)


@pytest.fixture
def count_compilations(monkeypatch):
    """A function that loads and runs a kernel as a new process would, with a given cache."""
    compile_kernel = mock.Mock(side_effect=compile_kernel_once)
    monkeypatch.setattr(compiler, "compile_kernel", compile_kernel)
    monkeypatch.setattr(launch, "_get_kernel", launch._get_kernel.__wrapped__)

    def run_kernel(cache_directory):
        monkeypatch.setattr(cache, "_get_cache_directory", lambda: cache_directory)
        compile_kernel.reset_mock()
        assert dropout.sample_dropout_mask(torch.empty(9, 9), 0.5).unique().tolist() == [0, 2]
        return compile_kernel.call_count

    return run_kernel


def test_cached_kernel_is_not_recompiled(tmp_path, count_compilations):
    assert count_compilations(tmp_path / "cache") == 1
    assert count_compilations(tmp_path / "cache") == 0


def test_corrupt_cache_entry_is_replaced(tmp_path, count_compilations):
    count_compilations(tmp_path / "cache")
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert count_compilations(tmp_path / "cache") == 1
    assert count_compilations(tmp_path / "cache") == 0


def test_kernel_runs_with_unwritable_cache(tmp_path, count_compilations):
    (tmp_path / "file").touch()
    assert count_compilations(tmp_path / "file/cache") == 1
    assert count_compilations(tmp_path / "file/cache") == 1


@pytest.mark.parametrize("package", ["numba", "llvmlite"])
def test_cache_key_depends_on_package_version(monkeypatch, package):
    original_key = cache.compute_cache_key()
    assert cache.compute_cache_key() == original_key
    get_version = metadata.version
    monkeypatch.setattr(
        metadata, "version", lambda name: "99.0" if name == package else get_version(name)
    )
    assert cache.compute_cache_key() != original_key


def test_warm_cache_does_not_import_numba(tmp_path, count_compilations):
    count_compilations(tmp_path / cache.compute_cache_key())
    script = """
import pathlib, sys, torch
from onmt_wr.kernels import dropout
from onmt_wr.kernels.native import cache
cache._get_cache_directory = lambda: pathlib.Path(sys.argv[1], cache.compute_cache_key())
dropout.sample_dropout_mask(torch.empty(9, 9), 0.5)
print("numba" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert output.strip() == "False"
