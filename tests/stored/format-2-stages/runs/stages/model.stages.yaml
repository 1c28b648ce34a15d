# This run with its stages written out. `onmt_train -config` takes it.
batch_size: 32
decoder_type: rnn
dropout: [0.1]
encoder_type: brnn
hidden_size: 16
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
word_vec_size: 16
corpus: [corpus/id-zh]
seed: 1
save_model: runs/stages/model
src_lang: id
tgt_lang: zh
stages:
  baseline: {}
  reverse: {src_lang: zh, tgt_lang: id}
  back: {translate: news.zh, from: zh, to: id, model: reverse}
  mixed:
    data:
      news: {stage: back, weight: 0.5}
  finish: {train_from: mixed, replay: 0, train_steps: 20, valid_steps: 20, reset_optim: all}
