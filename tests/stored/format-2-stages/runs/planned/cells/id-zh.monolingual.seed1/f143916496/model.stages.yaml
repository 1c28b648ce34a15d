# This run with its stages written out. `onmt_train -config` takes it.
auto_gpu: true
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
src_lang: id
tgt_lang: zh
seed: 1
save_model: runs/planned/cells/id-zh.monolingual.seed1/f143916496/model
cache_dir: runs/planned/cache
test_files: [runs/planned/tests/8b9a63bc890d4d60fea6/reference1.txt, runs/planned/tests/8b9a63bc890d4d60fea6/source.txt]
stages:
  baseline: {time_share: 0.8}
  helper:
    corpus: null
    both_directions: null
    data:
      train: {weight: 1, src_encoding: utf-8, tgt_encoding: utf-8, src_lang: id, tgt_lang: zh,
        path_src: corpus/id-zh/train.id, path_tgt: corpus/id-zh/train.zh}
      train_reversed: {weight: 1, tgt_encoding: utf-8, src_encoding: utf-8, tgt_lang: id,
        src_lang: zh, path_tgt: corpus/id-zh/train.id, path_src: corpus/id-zh/train.zh}
      valid: {src_encoding: utf-8, tgt_encoding: utf-8, src_lang: id, tgt_lang: zh,
        path_src: corpus/id-zh/dev.id, path_tgt: corpus/id-zh/dev.zh, dev: true}
    transforms: [protect, lossless, language_tag]
    time_share: 1.5
  back_translation:
    translate: [news.zh]
    from: zh
    to: id
    model: helper
    lines: 5000
    time_share: 0.5
  joint:
    corpus: null
    both_directions: null
    data:
      train: {weight: 1, src_encoding: utf-8, tgt_encoding: utf-8, src_lang: id, tgt_lang: zh,
        path_src: corpus/id-zh/train.id, path_tgt: corpus/id-zh/train.zh}
      valid: {src_encoding: utf-8, tgt_encoding: utf-8, src_lang: id, tgt_lang: zh,
        path_src: corpus/id-zh/dev.id, path_tgt: corpus/id-zh/dev.zh, dev: true}
      back_translation: {stage: back_translation, src_lang: id, tgt_lang: zh, src_encoding: utf-8,
        tgt_encoding: utf-8, synthetic: true, weight: 0.387}
    time_share: 8
  finish: {train_from: joint, replay: 0, time_share: 0.5}
