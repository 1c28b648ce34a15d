# The Transformer's size in both papers.
layers: 6
heads: 8  # our choice for the first paper
hidden_size: 512
word_vec_size: 512
transformer_ff: 2048
