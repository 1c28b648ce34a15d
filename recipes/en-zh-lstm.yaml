# English to Chinese: the second paper's Att-LSTM.
extends: [parts/second-paper-lstm.yaml, parts/en-zh.yaml]
save_model: runs/en-zh-lstm/model
