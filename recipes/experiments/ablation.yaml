# Each regularizer alone. Our choice: its WR is SUM.
extends: parts/first-paper.yaml
title: Word regularization against dropout and label smoothing
systems:
  nothing: {dropout: [0.0], label_smoothing: 0}
  smoothing: {dropout: [0.0]}
  dropout: {label_smoothing: 0}
  both: {}
  wr: {dropout: [0.0], label_smoothing: 0, train_transforms: [wr_sum]}
published:
  en-tr:
    corpus: setimes
    test: test
    scores: {nothing: 14.88, smoothing: 15.66, dropout: 20.58, both: 22.11, wr: 17.28}
  tr-en:
    corpus: setimes
    test: test
    scores: {nothing: 13.01, smoothing: 13.59, dropout: 18.31, both: 19.18, wr: 15.56}
