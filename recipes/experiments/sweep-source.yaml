extends: parts/sweep.yaml
title: The source rate, at a target rate of 0.3
axes:
  wr_src_prob: [0, 0.05, 0.1, 0.15, 0.2, 0.25]
