batch_size: 32
corpus: corpus
decoder_type: rnn
dropout:
- 0.1
encoder_type: brnn
hidden_size: 12
layers: 1
learn_subwords_size: 60
learning_rate: 0.03
model_dtype: fp32
optim: muon
seed: 1
src_lang: id
src_onmttok_kwargs:
  joiner_annotate: true
  mode: aggressive
src_subword_type: bpe
tgt_lang: zh
tgt_onmttok_kwargs:
  joiner_annotate: true
  mode: aggressive
tgt_subword_type: bpe
train_steps: 150
train_transforms:
- wr_ssr
transforms:
- truecase
- jieba
- onmt_tokenize
valid_steps: 150
word_vec_size: 12
