# One model from Spanish into six languages, which is then finished on each. The published scores
# are on the whole dev set. Training sees half of it, as `dev`, and never `test_half`.
title: AmericasNLP 2021
recipe: best.yaml
pairs: [es-aym, es-bzd, es-cni, es-hch, es-oto, es-shp]
corpus: americasnlp
tests: [dev_whole, dev, test_half, test]
metrics: [chrF, BLEU, chrF++]
systems:
  best:
    joint: true
    respell_orthography: true
    hidden_size: 192
    learn_subwords_size: 4000
    time_budget: 55
    distill: false
    early_stopping_criteria: [chrF]
    valid_metrics: [chrF]
    finish: {learning_rate: 0.004, train_steps: 200, valid_steps: 100}
cpu: {}  # the same settings apply
