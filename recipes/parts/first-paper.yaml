# The first paper's Transformer. As everywhere in OpenNMT-py, it normalises before each block.
extends: [transformer.yaml, base-size.yaml, usual-schedule.yaml, bpe.yaml]
transforms: [moses, jieba, onmt_tokenize, filtertoolong]
src_vocab_size: 60000  # above the number of subwords
tgt_vocab_size: 60000
dropout: [0.3]
label_smoothing: 0.1
beam_size: 10
no_repair: true  # the papers score the model's own output
