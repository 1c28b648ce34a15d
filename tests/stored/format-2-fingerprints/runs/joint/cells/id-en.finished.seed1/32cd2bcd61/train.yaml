auto_gpu: true
batch_size: 32
cache_dir: runs/joint/cache
corpus:
- corpus/id-zh
- corpus/id-en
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
save_model: runs/joint/cells/joint.finished.seed1/7e322fd3a1/model
seed: 1
share_vocab: true
src_lang: id
tgt_lang: null
train_steps: 100
transforms:
- protect
- lossless
valid_steps: 100
word_vec_size: 8

