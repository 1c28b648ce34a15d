gpu: -1
model: runs/joint/cells/id-zh.finished.seed1/32cd2bcd61/model_best.pt
output: runs/joint/cells/id-zh.finished.seed1/32cd2bcd61/test.958dce3983.txt
seed: 1
src: runs/joint/tests/8b9a63bc890d4d60fea6/source.txt
src_lang: id
tgt_lang: zh

