extends: parts/first-paper.yaml
title: Each strategy without and with the discriminator
pairs: [tr-en]
systems:
  baseline: {}
  snp, none: {train_transforms: [wr_snp], wr_discriminator: none}
  snp: {train_transforms: [wr_snp]}
  ssr, none: {train_transforms: [wr_ssr], wr_discriminator: none}
  ssr: {train_transforms: [wr_ssr]}
  sum, none: {train_transforms: [wr_sum], wr_discriminator: none}
  sum: {train_transforms: [wr_sum]}
