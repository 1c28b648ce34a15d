# One BPE model and vocabulary for both languages. Tying the embeddings is our choice.
extends: first-paper.yaml
learn_subwords_size: 49000
share_vocab: true
share_embeddings: true
share_decoder_embeddings: true
