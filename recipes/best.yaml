# The recipe to start from. It sizes itself to the corpus, and to time_budget if that is set:
#   onmt_train -config recipes/best.yaml -corpus DIRECTORY -src_lang id -tgt_lang zh -time_budget 20
# docs/results.md has the measurements behind each choice.
extends: [parts/lstm.yaml, parts/tokenization.yaml]
run_folder: runs/best

transforms: [protect, lossless, filtertoolong, wr_aligned]
learn_subwords_size: auto
src_seq_length: 200
tgt_seq_length: 200

hidden_size: auto
word_vec_size: auto
share_vocab: true
share_embeddings: true
share_decoder_embeddings: true
init_from_text: true

dropout: [auto]
label_smoothing: 0.1
sampled_softmax: auto
weight_decay: 0.1

optim: muon
muon_momentum: 0.9
muon_iterations: 3
muon_adam_factor: 2
adam_beta2: 0.98
learning_rate: auto
decay_method: linear
warmup_steps: auto
batch_type: tokens
normalization: tokens
batch_size: auto
train_steps: auto
valid_steps: auto
early_stopping_criteria: [BLEU]
fit_length: true
distill: true
