title: Multi30k
recipe: ../multi30k.yaml
pairs: [en-de]
corpus: multi30k
seeds: [1, 2, 3]
tests: [test]
metrics: [multi-bleu, chrF]
systems:
  best: {}
cpu: {}  # the same settings apply
