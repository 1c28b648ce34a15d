# Indonesian to Chinese: the second paper's Att-LSTM.
extends: [parts/second-paper-lstm.yaml, parts/id-zh.yaml]
save_model: runs/id-zh-lstm/model
