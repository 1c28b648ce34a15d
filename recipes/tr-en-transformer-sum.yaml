# Turkish to English with SUM: selected tokens become <unk>.
extends: tr-en-transformer.yaml
save_model: runs/tr-en-transformer-sum/model
train_transforms: [wr_sum]
