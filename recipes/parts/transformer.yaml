# Settings shared by every Transformer.
extends: run.yaml
encoder_type: transformer
decoder_type: transformer
position_encoding: true
add_ffnbias: true
param_init: 0
param_init_glorot: true
attention_dropout: [0.0]
optim: adam
max_grad_norm: 0
batch_type: tokens
normalization: tokens
