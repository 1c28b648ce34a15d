# The first paper's main table.
extends: parts/first-paper.yaml
title: The three strategies of word regularization
systems:
  baseline: {}
  snp: {train_transforms: [wr_snp]}
  ssr: {train_transforms: [wr_ssr]}
  sum: {train_transforms: [wr_sum]}
published:
  en-tr: {corpus: setimes, test: test, scores: {baseline: 22.35, snp: 22.43, ssr: 22.64, sum: 23.33}}
  tr-en: {corpus: setimes, test: test, scores: {baseline: 19.49, snp: 20.08, ssr: 20.56, sum: 21.04}}
