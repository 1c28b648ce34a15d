"""Muon's Newton-Schulz orthogonalization."""

import pytest
import torch

from onmt_wr.training.muon import orthogonalize_matrices


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
@pytest.mark.parametrize("iterations", [3, 5])
def test_singular_values_approach_one_and_singular_vectors_are_kept(shape, iterations):
    torch.manual_seed(0)
    matrix = torch.randn(shape)
    left_vectors, _, right_vectors = torch.linalg.svd(matrix, full_matrices=False)

    (result,) = orthogonalize_matrices(matrix[None] / matrix.norm(), iterations)

    result_in_singular_basis = left_vectors.T @ result @ right_vectors.T
    singular_values = result_in_singular_basis.diag()
    assert singular_values.min() > 0.65
    assert singular_values.max() < 1.3
    torch.testing.assert_close(result_in_singular_basis, singular_values.diag(), atol=1e-4, rtol=0)
