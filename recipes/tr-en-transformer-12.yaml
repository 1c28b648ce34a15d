# Turkish to English: the 12-layer variant, which we take to be 12 a side.
extends: tr-en-transformer.yaml
save_model: runs/tr-en-transformer-12/model
layers: 12
