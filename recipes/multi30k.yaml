# best.yaml for Multi30k English to German, whose text is already lower-cased and tokenised. The
# model has under 2.7M parameters. Published scores are `onmt_wr score --metrics multi-bleu`.
extends: [best.yaml, parts/bpe.yaml]
corpus: data/multi30k
src_lang: en
tgt_lang: de
save_model: runs/multi30k/model
transforms: [onmt_tokenize]
src_seq_length: null
tgt_seq_length: null
train_transforms: [wr_sum]  # which beats wr_aligned on this corpus's dev set
wr_src_prob: 0.05
wr_tgt_prob: 0.1
wr_discriminator: none
