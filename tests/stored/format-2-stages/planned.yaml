recipe: toy.yaml
pairs: [id-zh]
corpus: corpus/id-zh
systems:
  monolingual: {monolingual: [news.zh]}
