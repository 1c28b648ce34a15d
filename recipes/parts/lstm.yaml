# Shared by every attentional LSTM: a bidirectional encoder and Luong's "general" attention.
extends: run.yaml
encoder_type: brnn
decoder_type: rnn
global_attention: general
layers: 1
optim: adam
dropout: [0.3]
