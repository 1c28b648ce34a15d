extends: parts/sweep.yaml
title: The target rate, at a source rate of 0.1
axes:
  wr_tgt_prob: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
