# English to Turkish: the first paper's baseline.
extends: parts/first-paper-turkish.yaml
save_model: runs/en-tr-transformer/model
corpus: data/setimes.en-tr
src_lang: en
tgt_lang: tr
