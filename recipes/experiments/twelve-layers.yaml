# The strategies on a model twice as deep.
extends: strategies.yaml
title: Word regularization at twice the depth
recipe: "{pair}-transformer-12.yaml"
published:
  en-tr: {corpus: setimes, test: test, scores: {baseline: 22.09, snp: 22.62, ssr: 22.37, sum: 23.06}}
  tr-en: {corpus: setimes, test: test, scores: {baseline: 19.46, snp: 18.72, ssr: 19.99, sum: 20.50}}
cpu:
  recipe: cpu-transformer.yaml
  corpus: massive
  settings: {layers: 4}
