# English to Turkish with SSR: selected tokens become similar words.
extends: en-tr-transformer.yaml
save_model: runs/en-tr-transformer-ssr/model
train_transforms: [wr_ssr]
