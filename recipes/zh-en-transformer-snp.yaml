# Chinese to English with SNP: selected tokens get Gaussian noise.
extends: zh-en-transformer.yaml
save_model: runs/zh-en-transformer-snp/model
train_transforms: [wr_snp]
