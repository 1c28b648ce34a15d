# Chinese to English with SSR: selected tokens become similar words.
extends: zh-en-transformer.yaml
save_model: runs/zh-en-transformer-ssr/model
train_transforms: [wr_ssr]
