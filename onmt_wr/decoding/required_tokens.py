"""A soft constraint that makes the beam search generate one token out of a set."""

import numpy as np
import torch
from torch import Tensor

# The model may give the tokens a low rank, so the search considers this many for each beam.
REQUIRED_TOKEN_CANDIDATE_COUNT = 100
_UNMET_CONSTRAINT_PENALTY = 8.0


def favor_required_tokens(
    log_probs: Tensor, token_ids: Tensor, sequences: np.ndarray, required_ids: np.ndarray
) -> None:
    """Penalize each beam in the first step, and refund that when it generates a required token.

    Args:
        log_probs: [sentences × beams, candidates], which is modified.
        token_ids: [sentences × beams, candidates]
        sequences: [sentences, beams, length], the token ids that have been generated.
        required_ids: [tokens]
    """
    if sequences.shape[2] == 0:
        log_probs -= _UNMET_CONSTRAINT_PENALTY
    is_unmet = ~np.isin(sequences, required_ids).any(2).reshape(-1, 1)
    is_refunded = is_unmet & np.isin(token_ids.cpu().numpy(), required_ids)
    log_probs += _UNMET_CONSTRAINT_PENALTY * torch.from_numpy(is_refunded).to(log_probs.device)
