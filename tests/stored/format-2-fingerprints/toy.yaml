batch_size: 32
decoder_type: rnn
dropout:
- 0.1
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
transforms:
- protect
- lossless
valid_steps: 100
word_vec_size: 8
