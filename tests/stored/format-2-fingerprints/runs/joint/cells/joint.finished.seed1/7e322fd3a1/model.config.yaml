# The run's resolved settings. Every other option has its default.
auto_gpu: true
batch_size: 32
cache_dir: runs/joint/cache
corpus: [corpus/id-zh, corpus/id-en]
dropout: [0.1]
encoder_type: brnn
hidden_size: 8
keep_checkpoint: 1
layers: 1
learn_subwords_size: 60
learning_rate: 0.03
model_dtype: fp32
optim: muon
save_model: runs/joint/cells/joint.finished.seed1/7e322fd3a1/model
seed: 1
self_attn_type: scaled-dot
share_vocab: true
src_lang: id
start_decay_steps: 50000
train_steps: 100
transforms: [protect, lossless, language_tag]
valid_steps: 100
word_vec_size: 8
