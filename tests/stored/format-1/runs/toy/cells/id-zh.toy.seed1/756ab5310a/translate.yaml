gpu: -1
model: runs/toy/cells/id-zh.toy.seed1/756ab5310a/model_best.pt
no_ctranslate2: true
output: runs/toy/cells/id-zh.toy.seed1/756ab5310a/test.958dce3983.txt
seed: 1
src: runs/toy/tests/8b9a63bc890d4d60fea6/source.txt

