# The same on Chinese-English, scored as the paper does. For its data: --corpus ldc --from DIRECTORY
extends: strategies.yaml
pairs: [zh-en]
metrics: [multi-bleu-moses, BLEU, chrF]
published:
  zh-en: {corpus: ldc, test: mean, scores: {baseline: 45.50, snp: 45.74, ssr: 46.89, sum: 46.92}}
