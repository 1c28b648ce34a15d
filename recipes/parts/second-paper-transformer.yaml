# The second paper's Transformer. Its rate peaks at 3.5e-5, a fourteenth of the usual.
extends: [transformer.yaml, base-size.yaml, second-paper.yaml]
batch_size: 4098
adam_beta2: 0.998
decay_method: noam
learning_rate: 0.1
warmup_steps: 16000
train_steps: 200000
