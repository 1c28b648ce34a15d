# Our choices: tr-en, one seed, and dev, since a sweep is for choosing a rate.
extends: first-paper.yaml
pairs: [tr-en]
seeds: [1]
tests: [dev]
systems:
  snp: {train_transforms: [wr_snp]}
  ssr: {train_transforms: [wr_ssr]}
  sum: {train_transforms: [wr_sum]}
