"""The transforms and regularizers that apply to each corpus."""

from dataclasses import dataclass
from typing import NamedTuple

from onmt_wr.config.frozen import Settings, freeze
from onmt_wr.config.schema import SIDES
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.transforms.options import get_option_defaults
from onmt_wr.transforms.tags import SYNTHETIC_TAG
from onmt_wr.transforms.wr import WR_ALIGNED, is_strategy_transform


class StrategyConfig(NamedTuple):
    name: str
    options: Settings
    probabilities: Settings  # by side
    discriminator_weight: float | None


class SubstitutionConfig(NamedTuple):
    probability: float
    partners: int
    warmup_epochs: int


@dataclass(frozen=True)
class CorpusConfig:
    spec: CorpusSpec
    transforms: tuple[str, ...]  # the text transforms, without the regularizers
    options: Settings  # every option that those transforms read
    explicit_keys: frozenset[str]  # the keys of `options` that the user set
    strategy: StrategyConfig | None
    substitution: SubstitutionConfig | None

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def regularizers(self) -> list[str]:
        names = []
        if self.substitution:
            names.append(WR_ALIGNED)
        if self.strategy:
            names.append(self.strategy.name)
        return names

    @property
    def all_transforms(self) -> list[str]:
        return [*self.transforms, *self.regularizers]


def get_transform_names(corpus: CorpusSpec, settings: Settings) -> list[str]:
    """Return the transforms of a corpus in order of application, with any WR strategy last."""
    names = list(corpus.entry.get("transforms", settings.get("transforms", ())))
    appended_names: list[str] = []
    if not corpus.is_dev:
        appended_names.extend(settings.get("train_transforms", ()))
    if corpus.entry.get(WR_ALIGNED) and WR_ALIGNED not in appended_names:  # only for replayed text
        appended_names.append(WR_ALIGNED)
    if corpus.entry.get("synthetic"):
        appended_names.append(SYNTHETIC_TAG)
    appended_names = [name for name in appended_names if name not in names]
    return sorted(names + appended_names, key=is_strategy_transform)


def _build_strategy_config(name: str, settings: Settings) -> StrategyConfig:
    return StrategyConfig(
        name=name,
        options=freeze({key: settings[key] for key in get_option_defaults(name)}),
        probabilities=freeze({side: settings.get(f"wr_{side}_prob") for side in SIDES}),
        discriminator_weight=settings.get("wr_lambda"),
    )


def build_corpus_config(
    corpus: CorpusSpec, run_settings: Settings, explicit_run_keys: set[str]
) -> CorpusConfig:
    """Combine the settings of the run with those of the corpus, which take precedence."""
    settings = {**run_settings, **corpus.entry}
    strategy = None
    substitution = None
    text_transforms = []
    for name in get_transform_names(corpus, run_settings):
        if name != WR_ALIGNED and not is_strategy_transform(name):
            text_transforms.append(name)
        elif corpus.is_dev:
            continue
        elif name == WR_ALIGNED:
            substitution = SubstitutionConfig(
                probability=settings["wr_aligned_prob"],
                partners=settings["wr_aligned_k"],
                warmup_epochs=settings["wr_aligned_warmup"],
            )
        else:
            strategy = _build_strategy_config(name, settings)

    keys = ["share_vocab", "src_lang", "tgt_lang"]
    for name in text_transforms:
        keys.extend(get_option_defaults(name))
    return CorpusConfig(
        spec=corpus,
        transforms=tuple(text_transforms),
        options=freeze({key: settings[key] for key in keys}),
        explicit_keys=frozenset(keys) & {*explicit_run_keys, *corpus.entry},
        strategy=strategy,
        substitution=substitution,
    )
