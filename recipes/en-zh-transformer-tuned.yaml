# English to Chinese: that Transformer with the usual schedule, which the paper did not try.
extends: [en-zh-transformer.yaml, parts/usual-schedule.yaml]
save_model: runs/en-zh-transformer-tuned/model
