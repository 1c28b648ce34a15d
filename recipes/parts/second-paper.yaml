# The second paper's text: English is truecased, Indonesian lower-cased, and Chinese segmented by jieba.
tgt_lang: zh
transforms: [moses, truecase, lowercase, jieba, filtertoolong]
truecase_langs: [en]
lowercase_langs: [id]
src_seq_length: 50
tgt_seq_length: 52  # 50 words, with the start and the end
src_vocab_size: 50000
tgt_vocab_size: 50000
dropout: [0.3]
valid_steps: 2000
beam_size: 5
no_repair: true  # the papers score the model's own output
