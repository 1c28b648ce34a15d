"""Selection of the most probable tokens in full and reduced precision."""

import pytest
import torch

from onmt_wr.decoding.candidates import TopKSelector


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
@pytest.mark.parametrize("vocabulary_size", [7, 64, 1000, 5003])
@torch.no_grad()
def test_candidates_contain_most_probable_tokens(vocabulary_size, dtype, tolerance):
    torch.manual_seed(vocabulary_size)
    output_layer = torch.nn.Linear(48, vocabulary_size)
    states = 6 * torch.randn(50, 48)
    expected = output_layer(states).log_softmax(1).topk(5)

    log_probs, token_ids = TopKSelector(output_layer, dtype).select_candidates(states, 5)

    top_log_probs, indices = log_probs.topk(5)
    assert torch.equal(token_ids.gather(1, indices), expected.indices)
    torch.testing.assert_close(top_log_probs, expected.values, atol=tolerance, rtol=0)
    # Reduced precision affects only the normalizer, so differences within a row match fp32.
    torch.testing.assert_close(top_log_probs.diff(), expected.values.diff(), atol=1e-4, rtol=0)
