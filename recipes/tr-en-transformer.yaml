# Turkish to English: the first paper's baseline.
extends: parts/first-paper-turkish.yaml
save_model: runs/tr-en-transformer/model
corpus: data/setimes.tr-en
src_lang: tr
tgt_lang: en
