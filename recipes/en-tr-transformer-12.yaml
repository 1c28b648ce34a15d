# English to Turkish: the 12-layer variant, which we take to be 12 a side.
extends: en-tr-transformer.yaml
save_model: runs/en-tr-transformer-12/model
layers: 12
