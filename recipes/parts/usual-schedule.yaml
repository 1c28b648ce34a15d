# Our choices, for the first paper, which gives none, and for the second paper's tuned Transformer.
adam_beta2: 0.98
decay_method: inverse_sqrt
learning_rate: 0.0007
warmup_steps: 4000
batch_size: 4096
accum_count: [4]
valid_steps: 1000
early_stopping: 10
early_stopping_criteria: [BLEU]
train_steps: 100000  # an upper limit
