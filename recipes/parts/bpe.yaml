# Byte-pair encoding of words that earlier transforms have split.
src_subword_type: bpe
tgt_subword_type: bpe
src_onmttok_kwargs: &words {mode: space, joiner_annotate: true}
tgt_onmttok_kwargs: *words
