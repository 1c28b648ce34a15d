# Chinese to English with SUM: selected tokens become <unk>.
extends: zh-en-transformer.yaml
save_model: runs/zh-en-transformer-sum/model
train_transforms: [wr_sum]
