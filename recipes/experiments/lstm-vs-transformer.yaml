# The second paper's comparison, with a tuned Transformer beside it.
title: LSTM against Transformer
pairs: [id-zh, en-zh]
seeds: [1, 2, 3]
systems:
  lstm: {recipe: "{pair}-lstm.yaml"}
  transformer: {recipe: "{pair}-transformer.yaml"}
  transformer-tuned: {recipe: "{pair}-transformer-tuned.yaml"}
published:  # the paper does not say whether its BLEU is on words or characters
  en-zh: {corpus: iwslt2015, test: test, scores: {lstm: 15.35, transformer: 14.41}}
cpu:  # both models at the rate that suits them, as the paper's rate is made for 200,000 steps
  corpus: massive
  systems:
    lstm: {recipe: cpu-lstm.yaml}
    transformer: {recipe: cpu-transformer.yaml}
