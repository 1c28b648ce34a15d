# Human translations. docs/papers.md shows how to train on pivoted text, as the paper did.
corpus: data/ted2020.id-zh
src_lang: id
