"""Distributional word vectors from co-occurrence counts."""

import numpy as np
from scipy import sparse

_CONTEXT_SMOOTHING_EXPONENT = 0.75  # from Levy et al. (2015)


def compute_ppmi(counts: sparse.csr_matrix) -> sparse.coo_matrix:
    """Compute positive pointwise mutual information (PPMI) with context distribution smoothing.

    `counts` and the result have the shape [words, contexts]. Each row of the result is scaled to
    unit length, unless it is zero.
    """
    entries = counts.tocoo()
    word_counts = np.bincount(entries.row, entries.data)
    context_weights = np.bincount(entries.col, entries.data) ** _CONTEXT_SMOOTHING_EXPONENT
    conditional_probabilities = entries.data / word_counts[entries.row]
    ratios = conditional_probabilities / context_weights[entries.col] * context_weights.sum()
    ppmi = np.log(ratios).clip(min=0)
    row_norms = np.sqrt(np.bincount(entries.row, ppmi**2)).clip(min=1e-9)
    normalized_ppmi = ppmi / row_norms[entries.row]
    return sparse.coo_matrix((normalized_ppmi, (entries.row, entries.col)), shape=entries.shape)
