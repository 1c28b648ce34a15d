# Indonesian to Chinese: the second paper's Transformer.
extends: [parts/second-paper-transformer.yaml, parts/id-zh.yaml]
save_model: runs/id-zh-transformer/model
