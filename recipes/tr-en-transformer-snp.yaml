# Turkish to English with SNP: selected tokens get Gaussian noise.
extends: tr-en-transformer.yaml
save_model: runs/tr-en-transformer-snp/model
train_transforms: [wr_snp]
