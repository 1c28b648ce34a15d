# The recommended recipe against the same model with only dropout and label smoothing, under
# Muon (plain) and Adam, and against the second paper's two designs at CPU size.
title: The recommended recipe against its baselines
recipe: best.yaml
pairs: [id-zh]
corpus: massive
seeds: [1, 2, 3]
settings: &equal_terms
  dropout: [auto]
  train_steps: auto
  valid_steps: auto
  fit_length: true
systems:
  best: {}
  plain: &plain {init_from_text: false, weight_decay: 0, transforms: [protect, lossless, filtertoolong]}
  adam: {<<: *plain, optim: adam, learning_rate: 0.005}
  lstm: {recipe: cpu-lstm.yaml}
  transformer: {recipe: cpu-transformer.yaml}
cpu:
  settings: {<<: *equal_terms, time_budget: 2}
