# English to Chinese: the second paper's Transformer.
extends: [parts/second-paper-transformer.yaml, parts/en-zh.yaml]
save_model: runs/en-zh-transformer/model
