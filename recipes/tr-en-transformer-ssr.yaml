# Turkish to English with SSR: selected tokens become similar words.
extends: tr-en-transformer.yaml
save_model: runs/tr-en-transformer-ssr/model
train_transforms: [wr_ssr]
