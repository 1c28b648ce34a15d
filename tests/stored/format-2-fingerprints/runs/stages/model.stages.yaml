# This run with explicit stages. It is a valid config for onmt_train.
batch_size: 32
decoder_type: rnn
dropout: [0.1]
encoder_type: brnn
hidden_size: 8
keep_checkpoint: 1
layers: 1
learn_subwords_size: 60
learning_rate: 0.03
model_dtype: fp32
optim: muon
report_every: 50
share_vocab: true
train_steps: 100
transforms: [protect, lossless]
valid_steps: 100
word_vec_size: 8
corpus: [corpus/id-zh]
seed: 1
save_model: runs/stages/model
src_lang: id
tgt_lang: zh
stages:
  baseline: {time_share: 1.0}
  reverse: {src_lang: zh, tgt_lang: id, time_share: 1.0}
  back:
    translate: [news.zh]
    from: zh
    to: id
    model: [reverse]
    lines: 1000000
    time_share: 0.1
  mixed:
    data:
      news: {stage: back, weight: 0.5}
    time_share: 1.0
  finish: {train_from: mixed, replay: 0, train_steps: 20, valid_steps: 20, reset_optim: all,
    time_share: 1.0}
