gpu: -1
model: runs/joint/cells/id-en.finished.seed1/6f488a6c1f/model_best.pt
no_ctranslate2: true
output: runs/joint/cells/id-en.finished.seed1/6f488a6c1f/test.bf15614092.txt
seed: 1
src: runs/joint/tests/15cee1a353e76c5eb594/source.txt
src_lang: id
tgt_lang: en

