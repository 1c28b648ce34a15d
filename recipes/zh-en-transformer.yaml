# Chinese to English: the first paper's baseline. Its LDC corpus is licensed: pass -corpus if you have it.
extends: parts/first-paper.yaml
save_model: runs/zh-en-transformer/model
corpus: data/iwslt2017.zh-en
src_lang: zh
tgt_lang: en
src_subword_size: 42000
tgt_subword_size: 31000
