# The corpora for `onmt_wr data get`. docs/corpora.md describes the fields.
software:
  title: Interface strings of Django, JupyterLab, Plone, Wagtail and Weblate
  languages: [en, id, tr, zh]
  licence: BSD 3-Clause (Django, JupyterLab, Wagtail), GPL 2 (Plone), GPL 3 or later (Weblate)
  credit: The translators of those projects
  downloads:
    - wheel: django==6.1.4
      checksum: sha256:941282c664a01ab88c5d895c53ddcd30bb171df880a8f21cae526823ee6ce57b
    - wheel: jupyterlab-language-pack-id-ID==4.5.post3
      checksum: sha256:d30e0796c5ffe34fb2e78cf0901c235dc4eaf7da175f725f97d54243b13ba158
    - wheel: jupyterlab-language-pack-tr-TR==4.5.post3
      checksum: sha256:28542891791e8f369c75a8adf944b1bdb24e5aee5c9a80f085e659d5998a9b84
    - wheel: jupyterlab-language-pack-zh-CN==4.5.post3
      checksum: sha256:47cdb0c41c6b066e795c867786c9c29fde527e2bf15aa6b3e9b2bab9929304b5
    - wheel: plone.app.locales==7.0.4
      checksum: sha256:de96a5d0dc1fe5ab540fa6f993805c09da80a9518aa7a309e8cd1f433e3ae6aa
    - wheel: wagtail==8.1.1
      checksum: sha256:2b6bc059592cfde14da32a1be5112e7c796510e193d4b7cd252db04a142a2055
    - wheel: weblate==2026.10.1
      checksum: sha256:27a779ceb05fec3665081df0d3f46f4b6ac0e3f499160a1c3cb145e8e35853d2
  codes: {id: [id, id_ID], tr: [tr, tr_TR], zh: [zh_Hans, zh_CN]}
  format: gettext
  splits:
    train: "*/{code}/LC_MESSAGES/*.[pm]o"
  drop_copies: true  # Untranslated strings would inflate BLEU.
  held_out: 400

massive:
  title: MASSIVE 1.1, voice-assistant commands
  languages: [en, id, tr, zh]
  licence: CC BY 4.0
  credit: FitzGerald et al. 2022 (arXiv:2204.08582), Amazon; localized from SLURP
  downloads:
    - url: https://amazon-massive-nlu-dataset.s3.amazonaws.com/amazon-massive-dataset-1.1.tar.gz
      checksum: sha256:4cba5faa11c71437928e17cb1b9b3d8b8e727e7ea363a3a9a8045e19c0491577
  codes: {en: [en-US], id: [id-ID], tr: [tr-TR], zh: [zh-CN]}
  format: massive
  splits:
    train: &locale "{code}.jsonl"
    dev: *locale
    test: *locale

iwslt2017:
  title: IWSLT 2017 TED talks; dev is dev2010 and test is tst2015
  languages: [en, zh]
  licence: CC BY-NC-ND 3.0
  credit: &wit3 WIT3 (Cettolo, Girardi and Federico 2012) and TED's volunteer translators
  downloads:
    - url: https://raw.githubusercontent.com/hlt-mt/WIT3/master/archive/2017-01-trnted/texts/en/zh/en-zh.tgz
      checksum: md5:575b788dad6c5b9c5cee636f9ac1094a
    - url: https://raw.githubusercontent.com/hlt-mt/WIT3/master/archive/2017-01-trnted/texts/zh/en/zh-en.tgz
      checksum: md5:1c0ae40171d52593df8a6963d3828116
  nested: &pair_archives [en-zh.tgz, zh-en.tgz]
  splits:
    # The first matching pattern is used: a reference may be in the reverse pair's archive.
    train: ["train.tags.{src}-{tgt}.{code}", "train.tags.{tgt}-{src}.{code}"]
    dev: ["*.TED.dev2010.{src}-{tgt}.{code}.xml", "*.TED.dev2010.{tgt}-{src}.{code}.xml"]
    test: ["*.TED.tst2015.{src}-{tgt}.{code}.xml", "*.TED.tst2015.{tgt}-{src}.{code}.xml"]

iwslt2015:
  title: IWSLT 2015 TED talks, the second paper's corpus; dev is dev2010 and test is tst2015
  languages: [en, zh]
  licence: CC BY-NC-ND 3.0
  credit: *wit3
  bring: >-
    the archives of https://wit3.fbk.eu/2015-01 and, for tst2015, https://wit3.fbk.eu/2015-01-b;
    or a directory with train.en, dev2010.en, tst2010.en to tst2013.en, and the same for zh
  nested: *pair_archives
  splits:  # The last patterns are for copies in plain text, which lack tst2015.
    train: ["train.tags.{src}-{tgt}.{code}", "train.tags.{tgt}-{src}.{code}", "train.{code}"]
    dev:
      - "*.TED.dev2010.{src}-{tgt}.{code}.xml"
      - "*.TED.dev2010.{tgt}-{src}.{code}.xml"
      - "dev2010.{code}"
    test: ["*.TED.tst2015.{src}-{tgt}.{code}.xml", "*.TED.tst2015.{tgt}-{src}.{code}.xml"]
    test2010: "tst2010.{code}"
    test2011: "tst2011.{code}"
    test2012: "tst2012.{code}"
    test2013: "tst2013.{code}"
  alternative_splits: [test, test2010, test2011, test2012, test2013]

iwslt2014:
  title: IWSLT 2014 TED talks, lower-cased and tokenised as by Ranzato et al. 2016
  languages: [de, en]
  licence: CC BY-NC-ND 3.0
  credit: *wit3
  downloads:
    - url: https://raw.githubusercontent.com/pcyin/pytorch_nmt/bf28dae/data/train.de-en.de
    - url: https://raw.githubusercontent.com/pcyin/pytorch_nmt/bf28dae/data/train.de-en.en
    - url: https://raw.githubusercontent.com/pcyin/pytorch_nmt/bf28dae/data/valid.de-en.de
    - url: https://raw.githubusercontent.com/pcyin/pytorch_nmt/bf28dae/data/valid.de-en.en
    - url: https://raw.githubusercontent.com/pcyin/pytorch_nmt/bf28dae/data/test.de-en.de
    - url: https://raw.githubusercontent.com/pcyin/pytorch_nmt/bf28dae/data/test.de-en.en
  splits:
    train: ["train.de-en.{code}", "train.{code}"]
    dev: ["valid.de-en.{code}", "dev.{code}"]
    test: ["test.de-en.{code}", "test.{code}"]

setimes:
  title: SETIMES v2 news (WMT18's training data); dev is newstest2016 and test is newstest2017
  languages: [en, tr]
  licence: CC BY-SA 3.0 (SETIMES); the WMT test sets are for research
  credit: Tyers and Alperen 2010; OPUS (Tiedemann 2012); the WMT organisers
  downloads:
    - url: https://object.pouta.csc.fi/OPUS-SETIMES/v2/moses/en-tr.txt.zip
    - url: https://data.statmt.org/wmt16/translation-task/test.tgz
      name: wmt16-test.tgz
      checksum: md5:3d809cd0c2c86adb2c67034d15c4e446
    - url: https://data.statmt.org/wmt17/translation-task/test.tgz
      name: wmt17-test.tgz
      checksum: md5:86a1724c276004aa25455ae2a04cef26
  splits:
    train: "SETIMES*.en-tr.{code}"
    dev: "newstest2016-{src}{tgt}-*.{code}.sgm"
    test: "newstest2017-{src}{tgt}-*.{code}.sgm"

ted2020:
  title: TED2020 v1, talks translated by people into both languages
  languages: [id, zh]
  licence: CC BY-NC-ND 4.0
  credit: Reimers and Gurevych 2020; OPUS (Tiedemann 2012); TED's volunteer translators
  downloads:
    - url: https://object.pouta.csc.fi/OPUS-TED2020/v1/moses/id-zh_cn.txt.zip
  codes: {zh: [zh_cn]}
  splits:
    train: "TED2020.id-zh_cn.{code}"

neulab-ted:
  title: NeuLab-TedTalks v1, talks translated by people into both languages
  languages: [id, zh]
  licence: CC BY-NC-ND 4.0
  credit: Qi et al. 2018; OPUS (Tiedemann 2012); TED's volunteer translators
  downloads:
    - url: https://object.pouta.csc.fi/OPUS-NeuLab-TedTalks/v1/moses/id-zh_cn.txt.zip
  codes: {zh: [zh_cn]}
  splits:
    train: "NeuLab-TedTalks.id-zh_cn.{code}"

multi30k:
  title: Multi30k image captions, lower-cased and tokenised as published; test is test2016
  languages: [en, de]
  licence: for non-commercial research and education, as Flickr30K is
  credit: Elliott, Frank, Sima'an and Specia 2016
  downloads:
    - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.en
    - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.de
    - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.en
    - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.de
    - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/test_2016_flickr.lc.norm.tok.en
    - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/test_2016_flickr.lc.norm.tok.de
  splits:
    train: "train.lc.norm.tok.{code}"
    dev: "val.lc.norm.tok.{code}"
    test: "test_2016_flickr.lc.norm.tok.{code}"

nusawrites:
  title: NusaWrites (NusaTranslation), Indonesian and eleven regional languages
  languages: [id, abs, bew, bhp, btk, jav, mad, mak, min, mui, rej, sun]
  hub: id
  licence: Apache 2.0
  credit: Cahyawijaya et al. 2023 (IJCNLP-AACL), and the native speakers who translated it
  downloads:
    - url: https://raw.githubusercontent.com/IndoNLP/nusa-writes/b337f511185cd44c9c57ff906ecef1af6165adbc/data/nusa_kalimat-mt-{other}-train.csv
    - url: https://raw.githubusercontent.com/IndoNLP/nusa-writes/b337f511185cd44c9c57ff906ecef1af6165adbc/data/nusa_kalimat-mt-{other}-valid.csv
    - url: https://raw.githubusercontent.com/IndoNLP/nusa-writes/b337f511185cd44c9c57ff906ecef1af6165adbc/data/nusa_kalimat-mt-{other}-test.csv
  columns: [ind_text, tgt_text]
  splits:
    train: "nusa_kalimat-mt-{other}-train.csv"
    dev: "nusa_kalimat-mt-{other}-valid.csv"
    test: "nusa_kalimat-mt-{other}-test.csv"

americasnlp:
  title: AmericasNLP 2021, Spanish and six languages of the Americas
  languages: [es, aym, bzd, cni, hch, oto, shp]
  hub: es
  licence: none is stated, so use it only for measuring
  credit: >-
    Mager et al. 2021; Tiedemann 2012 (aym), Feldman and Coto-Solano 2020 (bzd), Ortega et al. 2020
    (cni), Mager et al. 2018 (hch), tsunkua.elotl.mx (oto) and Galarreta et al. 2017 (shp)
  downloads:
    - url: https://github.com/AmericasNLP/americasnlp2021/archive/d3f519c6b38299d8149311e65a369047350e6849.zip
  # Directory names. Hñähñu needs a wildcard, because archives encode its letters differently.
  spellings: {aym: aymara, bzd: bribri, cni: ashaninka, hch: wixarika, oto: h*u, shp: shipibo_konibo}
  halve_dev: true
  splits:
    train: "*/data/{other}-spanish/train.{code}"
    dev: "*/data/{other}-spanish/dev.{code}"
    test: ["*/test_data/test.{code}", "*/data/*-spanish/test.{code}"]  # All pairs share the Spanish test set.

ldc:
  title: LDC news with the NIST test sets, the first paper's Chinese-English; dev is NIST06
  languages: [zh, en]
  licence: the user's own LDC licence
  credit: Linguistic Data Consortium; NIST Open Machine Translation evaluations
  bring: >-
    a directory with train.zh and train.en, and for NIST 02, 03, 04, 05, 06 and 08 files such as
    nist02.zh with nist02.en0 to nist02.en3, or nist02.zh.sgm with nist02.en.sgm
  references: 4
  splits:
    train: "train.{code}"
    dev: "nist06.{code}*"
    test_nist02: "nist02.{code}*"
    test_nist03: "nist03.{code}*"
    test_nist04: "nist04.{code}*"
    test_nist05: "nist05.{code}*"
    test_nist08: "nist08.{code}*"
