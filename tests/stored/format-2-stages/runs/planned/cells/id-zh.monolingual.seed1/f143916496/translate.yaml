gpu: -1
model: runs/planned/cells/id-zh.monolingual.seed1/f143916496/model_best.pt
no_ctranslate2: true
output: runs/planned/cells/id-zh.monolingual.seed1/f143916496/test.958dce3983.txt
seed: 1
src: runs/planned/tests/8b9a63bc890d4d60fea6/source.txt

