# The gain from distillation and wr_aligned without extra text.
title: Distillation in the remaining time budget
recipe: best.yaml
pairs: [id-zh]
corpus: massive
seeds: [1, 2, 3]
systems:
  without wr_aligned: {transforms: [protect, lossless, filtertoolong]}
  distilled: {time_budget: 100}
cpu: {}  # the same settings apply
