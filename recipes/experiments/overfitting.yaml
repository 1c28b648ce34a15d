# The first paper's main table, where a CPU can train each system until it stops improving.
# The corpus is every tenth training pair of Multi30k, laid out as in recipes/multi30k.yaml.
title: Word regularization, trained until it stops improving
recipe: cpu-transformer.yaml
pairs: [en-de]
corpus: data/multi30k-tenth
seeds: [1, 2, 3]
metrics: [multi-bleu, chrF]
tests: [test2016, dev]
settings:
  transforms: [onmt_tokenize]
  src_subword_type: bpe
  tgt_subword_type: bpe
  src_onmttok_kwargs: &words {mode: space, joiner_annotate: true}
  tgt_onmttok_kwargs: *words
  share_vocab: true
  share_embeddings: true
  init_from_text: true
  layers: 3
  hidden_size: 192
  word_vec_size: 192
  transformer_ff: 384
  dropout: [0.3]
  batch_size: 2048
  muon_iterations: 3
  muon_momentum: 0.9
  muon_adam_factor: 2
  learning_rate: 0.008
  decay_method: inverse_sqrt
  train_steps: 20000
  average_decay: 0.005  # a moving average of the weights makes the dev curves smooth
  valid_steps: 100
  early_stopping: 3
  early_stopping_criteria: [BLEU, ppl]
systems:
  baseline: {}
  snp: {train_transforms: [wr_snp]}
  ssr: {train_transforms: [wr_ssr]}
  sum: {train_transforms: [wr_sum]}
cpu: {}  # the same settings apply
