# English to Turkish with SUM: selected tokens become <unk>.
extends: en-tr-transformer.yaml
save_model: runs/en-tr-transformer-sum/model
train_transforms: [wr_sum]
