gpu: -1
model: runs/joint/cells/id-zh.finished.seed1/6f488a6c1f/model_best.pt
no_ctranslate2: true
output: runs/joint/cells/id-zh.finished.seed1/6f488a6c1f/test.958dce3983.txt
seed: 1
src: runs/joint/tests/8b9a63bc890d4d60fea6/source.txt
src_lang: id
tgt_lang: zh

