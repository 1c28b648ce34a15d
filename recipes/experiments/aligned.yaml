# wr_aligned on NusaWrites' four smallest languages, each trained alone, at equal steps.
title: Aligned substitution
recipe: best.yaml
pairs: [id-abs, id-bhp, id-mui, id-rej]
corpus: nusawrites
tests: [test]
seeds: [1, 2, 3]
settings: {train_steps: 2500}
systems:
  without: {transforms: [protect, lossless, filtertoolong]}
  wr_aligned: {}
cpu: {}  # the same settings apply
