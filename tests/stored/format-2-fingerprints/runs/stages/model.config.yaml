# The run's resolved settings. Every other option has its default.
batch_size: 32
corpus: [corpus/id-zh]
dropout: [0.1]
encoder_type: brnn
hidden_size: 8
keep_checkpoint: 1
layers: 1
learn_subwords_size: 60
learning_rate: 0.03
model_dtype: fp32
optim: muon
save_model: runs/stages/model
seed: 1
self_attn_type: scaled-dot
share_vocab: true
src_lang: id
start_decay_steps: 50000
tgt_lang: zh
train_steps: 100
transforms: [protect, lossless]
valid_steps: 100
word_vec_size: 8
