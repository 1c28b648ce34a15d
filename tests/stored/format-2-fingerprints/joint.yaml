recipe: toy.yaml
pairs: [id-zh, id-en]
corpus: corpus/{pair}
systems:
  finished: {joint: true, finish: {train_steps: 20, valid_steps: 20}}
