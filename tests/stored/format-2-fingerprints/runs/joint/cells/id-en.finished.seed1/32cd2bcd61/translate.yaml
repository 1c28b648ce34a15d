gpu: -1
model: runs/joint/cells/id-en.finished.seed1/32cd2bcd61/model_best.pt
output: runs/joint/cells/id-en.finished.seed1/32cd2bcd61/test.bf15614092.txt
seed: 1
src: runs/joint/tests/15cee1a353e76c5eb594/source.txt
src_lang: id
tgt_lang: en

