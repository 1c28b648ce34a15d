# Indonesian to Chinese: that Transformer with the usual schedule, which the paper did not try.
extends: [id-zh-transformer.yaml, parts/usual-schedule.yaml]
save_model: runs/id-zh-transformer-tuned/model
