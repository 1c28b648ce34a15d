# Settings shared by the first paper's experiments.
recipe: "{pair}-transformer.yaml"
pairs: [en-tr, tr-en]
seeds: [1, 2, 3]
cpu:
  recipe: cpu-transformer.yaml
  corpus: massive
