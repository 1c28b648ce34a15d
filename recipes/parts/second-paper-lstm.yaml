# Att-LSTM. Our choices: one layer a side, 256 units a direction, and input feeding.
extends: [lstm.yaml, second-paper.yaml]
hidden_size: 512
word_vec_size: 512
batch_size: 64
learning_rate: 0.001
plateau_patience: 4  # then halve the rate,
plateau_stop: 8      # and stop at the eighth halving
early_stopping_criteria: [ppl]
train_steps: 500000  # an upper limit
