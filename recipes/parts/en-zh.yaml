# The successor of the paper's IWSLT 2015, which has no direct download.
corpus: data/iwslt2017.en-zh
src_lang: en
