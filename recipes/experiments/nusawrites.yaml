# One model from Indonesian into all eleven languages, which is then finished on each.
# The published scores are in lower case.
title: NusaWrites
recipe: best.yaml
pairs: [id-abs, id-bew, id-bhp, id-btk, id-jav, id-mad, id-mak, id-min, id-mui, id-rej, id-sun]
corpus: nusawrites
tests: [test]
lowercase: true
systems:
  best:
    joint: true
    time_budget: 55
    finish: {learning_rate: 0.004, train_steps: 200, valid_steps: 100}
cpu: {}  # the same settings apply
