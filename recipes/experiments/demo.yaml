# `make demo`: under 8 minutes on two cores. The papers' models train until they overfit, which is
# where word regularization is claimed to help.
title: The papers' models and the recommended recipe on software strings, Indonesian to Chinese
recipe: cpu-transformer.yaml
pairs: [id-zh]
corpus: software
settings: {time_budget: 3, fit_length: true}
systems:
  transformer: &transformer {train_steps: 6000, valid_steps: 1000, learning_rate: 0.006}
  transformer + WR: {<<: *transformer, train_transforms: [wr_ssr]}
  lstm: {recipe: cpu-lstm.yaml, train_steps: 4000, valid_steps: 1000}
  recommended: {recipe: best.yaml}
examples:
  - Hapus 25 berkas dari folder ini?
  - Pengguna %(name)s tidak dapat mengubah halaman ini.
  - Kata sandi harus berisi setidaknya {count} karakter.
