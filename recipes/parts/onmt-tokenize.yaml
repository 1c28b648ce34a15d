# BPE by OpenNMT-py's tokenizer, for a config that names onmt_tokenize instead of lossless.
extends: bpe.yaml
src_onmttok_kwargs: &words {mode: aggressive, joiner_annotate: true}
tgt_onmttok_kwargs: *words
