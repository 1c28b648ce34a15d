extends: toy.yaml
corpus: corpus/id-zh
seed: 1
save_model: runs/stages/model
stages:
  baseline: {}
  reverse: {src_lang: zh, tgt_lang: id}
  back: {translate: news.zh, from: zh, to: id, model: reverse}
  mixed:
    data:
      news: {stage: back, weight: 0.5}
  finish: {train_from: mixed, replay: 0, train_steps: 20, valid_steps: 20, reset_optim: all}
