# The run's resolved settings. Every other option has its default.
auto_gpu: true
batch_size: 32
cache_dir: runs/planned/cache
corpus: [corpus/id-zh]
dropout: [0.1]
encoder_type: brnn
hidden_size: 16
keep_checkpoint: 1
layers: 1
learn_subwords_size: 60
learning_rate: 0.03
model_dtype: fp32
optim: muon
save_model: runs/planned/cells/id-zh.monolingual.seed1/f143916496/model
seed: 1
self_attn_type: scaled-dot
share_vocab: true
src_lang: id
start_decay_steps: 50000
test_files: [runs/planned/tests/8b9a63bc890d4d60fea6/reference1.txt, runs/planned/tests/8b9a63bc890d4d60fea6/source.txt]
tgt_lang: zh
train_steps: 100
transforms: [protect, lossless]
valid_steps: 100
word_vec_size: 16
