# The gain from extra text on a small corpus. docs/extra-text.md says how to make these directories.
title: Extra text for 2,302 pairs
recipe: best.yaml
pairs: [id-zh]
corpus: data/massive-fifth
seeds: [1, 2, 3]
settings: {time_budget: 20}
systems:
  own pairs: {}
  one model: {distill: false}
  without wr_aligned:
    distill: false
    train_steps: 2400
    transforms: [protect, lossless, filtertoolong]
  all text:
    extra_corpora: [data/massive-en-zh]
    monolingual: [data/massive-fifth/mono.zh]
  joint alone:
    time_budget: 3
    stages:
      joint:
        data: {en-zh: {corpus: data/massive-en-zh, src_lang: en, weight: 2}}
      finish: &finish {train_from: joint, replay: 0, time_share: 0.1}
  pivot alone:
    time_budget: 3
    stages:
      en-id: {corpus: data/massive-fifth-en-id, src_lang: en, tgt_lang: id, time_share: 0.3}
      pivoted: {translate: data/massive-en-zh, from: en, to: id, keep: zh, model: en-id}
      joint:
        data: {pivoted: {stage: pivoted, weight: 2}}
      finish: *finish
cpu: {}  # the same settings apply
