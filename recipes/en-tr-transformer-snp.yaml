# English to Turkish with SNP: selected tokens get Gaussian noise.
extends: en-tr-transformer.yaml
save_model: runs/en-tr-transformer-snp/model
train_transforms: [wr_snp]
