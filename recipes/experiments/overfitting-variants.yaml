# The discriminator, the rates and the consistency loss, with one seed and on dev.
extends: overfitting.yaml
title: Variants of word regularization, trained until they stop improving
seeds: [1]
tests: [dev]
systems:
  baseline: {}
  ssr: {train_transforms: [wr_ssr]}
  ssr, none: {train_transforms: [wr_ssr], wr_discriminator: none}
  ssr, reversed: {train_transforms: [wr_ssr], wr_discriminator: reversed}
  sum: {train_transforms: [wr_sum]}
  sum, lower: {train_transforms: [wr_sum], wr_src_prob: 0.05, wr_tgt_prob: 0.1}
  sum, higher: {train_transforms: [wr_sum], wr_src_prob: 0.2, wr_tgt_prob: 0.5}
  sum, consistency: {train_transforms: [wr_sum], consistency: 1}
