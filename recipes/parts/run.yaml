# Device, logging and checkpoint settings of every recipe.
seed: 1
auto_gpu: true
valid_metrics: [BLEU]
tensorboard: true
report_every: 100
keep_checkpoint: 1  # periodic checkpoints; the best is always kept as well
