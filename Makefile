BIN := .venv/bin
READY := .venv/ready
PYTHON_VERSION := $(shell cat .python-version)
# A version, which uv finds or downloads, or the path of an interpreter.
PYTHON ?= $(PYTHON_VERSION)
# The user's uv, or else one that the first setup installs into .uv/.
UV ?= $(if $(shell uv --version 2>/dev/null),uv,.uv/bin/uv)
INSTALL = $(UV) pip install --quiet --python $(BIN)/python
EXTRAS := hf google spacy fasttext
PAIRS := id-zh en-zh en-tr tr-en zh-en

MODEL = best
STRATEGY = none
SIZE = paper
SEED = 1
CORPUS =
FROM =
EXTRA =
MINUTES =

# Trust the system's certificates, as a proxy may require.
export UV_SYSTEM_CERTS ?= true
# uv does not compile bytecode. If Python cannot cache it, every process compiles torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help setup $(EXTRAS:%=setup-%) test test-all test-unit test-install lint demo bench gpu $(PAIRS)

define HELP
make setup          create .venv/ (the other targets do so when needed)
make setup-hf       add an extra; also setup-google, setup-spacy and setup-fasttext
make demo           train the papers' models and the recommended recipe, and write a report
make test           run the tests; test-all adds the slowest, and test-unit runs only the fastest
make lint           run ruff, mypy and import-linter
make test-install   install from a wheel and from git, outside the checkout (downloads 3 GB)
make bench          time training and translation against OpenNMT-py and Eole
make gpu            run every GPU test and benchmark
make id-zh | en-zh | en-tr | tr-en | zh-en
                    download a corpus, train, translate and score. Variables:
  MODEL=best          sized for the corpus, and for MINUTES= if set; or a model of the papers:
                      transformer, lstm, transformer-tuned (into Chinese), transformer-12 (Turkish)
  STRATEGY=none       or snp, ssr, sum
  SIZE=paper          or cpu, for minutes on two cores (MODEL: best, transformer or lstm)
  CORPUS=             a name from "onmt_wr data list", or a directory; by default the
                      recipe's corpus, or massive with SIZE=cpu
  FROM=               that corpus's archive or directory, if you already have it
  EXTRA=              more parallel text: a directory, or a name such as iwslt2017.en-zh
  SEED=1              or several, in quotes
make bench BENCH="train --only tiny" runs a subset; see benchmarks/bench.py --help
endef

help:
	@: $(info $(HELP))

setup: $(READY)

$(EXTRAS:%=setup-%): setup-%: $(READY) | $(filter .uv/%,$(UV))
	$(INSTALL) --editable '.[$*]'

# Any Python can install uv. The search runs in /, because inside the checkout pyenv's shims fail
# unless pyenv has the version that .python-version names.
.uv/bin/uv:
	@cd / && for python in python3 python3.15 python3.14 python; do \
		$$python -m venv --clear "$(CURDIR)/.uv" >/dev/null 2>&1 && exit 0; \
	done; \
	echo 'error: found neither uv nor a Python with the venv module; install one of them' >&2; exit 1
	.uv/bin/python -m pip install --quiet --disable-pip-version-check uv

# An editable install copies these files instead of linking to them.
COPIED_FILES := $(addprefix onmt_wr/plugin/,load_onmt_wr.py onmt_wr.pth optional_imports.py)

# The last command checks the installation and caches the bytecode of the slowest imports.
$(READY): pyproject.toml setup.py .python-version $(COPIED_FILES) | $(filter .uv/%,$(UV))
	test -x $(BIN)/python || $(UV) venv --quiet --python '$(PYTHON)' .venv
	@$(BIN)/python --version | grep -qF 'Python $(PYTHON_VERSION).' \
		|| { echo 'error: .venv is not Python $(PYTHON_VERSION); delete it and run make again' >&2; exit 1; }
	$(INSTALL) --editable . --reinstall-package onmt_wr --group dev
	$(BIN)/python -c 'import onmt.bin.train, torch._dynamo'
	touch $@

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow'

test-all: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-unit: $(READY)
	$(BIN)/pytest tests/unit

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

demo: $(READY)
	$(BIN)/onmt_wr run recipes/experiments/demo.yaml

gpu: $(READY)
	$(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/bench.py gpu --only lstm base

bench: $(READY)
	$(BIN)/python benchmarks/bench.py $(BENCH)

test-install: $(READY) | $(filter .uv/%,$(UV))
	PATH="$$PATH:$(CURDIR)/.uv/bin" $(BIN)/pytest tests/installation.py

# Paths reach the shell as environment variables, so that it interprets none of their characters.
export CORPUS FROM EXTRA
is_best = $(filter best,$(MODEL))
recipe = $(or $(is_best),$(if $(filter cpu,$(SIZE)),cpu,$@)-$(MODEL))
# The paper-sized recipes name their corpus, and MODEL=best uses the same one.
paper_corpus = $(if $(filter id-zh,$@),ted2020,$(if $(findstring tr,$@),setimes,iwslt2017))
default_corpus = $(if $(filter cpu,$(SIZE)),massive,$(if $(is_best),$(paper_corpus)))
strategy = $(filter-out none,$(STRATEGY:wr_%=%))

$(PAIRS): $(READY)
	@case '$(SIZE)' in cpu|paper) ;; *) echo 'error: SIZE=$(SIZE) is invalid; valid values: cpu, paper' >&2; exit 1;; esac
	@test -f recipes/$(recipe).yaml || { echo 'error: $@ has no recipe for MODEL=$(MODEL) and SIZE=$(SIZE); see make help' >&2; exit 1; }
	@corpus="$${CORPUS:-$(default_corpus)}"; \
	$(BIN)/onmt_wr run recipes/$(recipe).yaml --pairs $@ --seeds $(SEED) \
		--out "runs/$@-$(SIZE)-$(MODEL)$(strategy:%=-%)$${corpus:+-$$(basename "$$corpus")}$${EXTRA:+-with-$$(basename "$$EXTRA")}" \
		$(strategy:%=--set 'train_transforms=[wr_%]') $(MINUTES:%=--set time_budget=%) \
		$${corpus:+--corpus "$$corpus"} $${FROM:+--from "$$FROM"} $${EXTRA:+--extra "$$EXTRA"}
