"""Loading of a translation engine: checkpoints, Google Translate, or a Hugging Face model."""

from collections.abc import Sequence

import torch

from onmt_wr.corpora import engines
from onmt_wr.corpora.cached_translation import TranslationEngine
from onmt_wr.decoding.loading import load_translator
from onmt_wr.files import StrPath, compute_file_digest
from onmt_wr.kernels.gpus import diagnose_gpu

_EXTERNAL_BEAM_SIZE = 4
_MAX_BATCH_LINES = 2000


def find_usable_gpu() -> int:
    """Return the value for the option `gpu`: 0 if the first GPU works, and -1 for the CPU."""
    if torch.cuda.device_count() and not diagnose_gpu(0):
        return 0
    return -1


def load_checkpoint_engine(
    model_paths: Sequence[StrPath],
    languages: Sequence[str],
    reverse_model: StrPath | None = None,
    beam_size: int = 5,
    **settings: object,
) -> TranslationEngine:
    """Load one model or an ensemble. `settings` are options of `onmt_translate`."""
    src_lang, tgt_lang = languages
    translator = load_translator(
        list(model_paths),
        beam_size=beam_size,
        reverse_model=reverse_model,
        src_lang=src_lang,
        tgt_lang=tgt_lang,
        **settings,
    )
    digests = [compute_file_digest(path) for path in model_paths]
    if reverse_model:
        digests.append(compute_file_digest(reverse_model))
    name = f"checkpoint {' '.join(digests)} (beam {beam_size})"
    return TranslationEngine(name, translator.translate_dropping_truncated, _MAX_BATCH_LINES)


def load_external_translator(name: str, languages: Sequence[str], gpu: int) -> TranslationEngine:
    """Load `google` or a Hugging Face model. `gpu` is -1 for the CPU."""
    if name == "google":
        return engines.create_google_engine(languages[0], languages[1], None)
    device = "cpu" if gpu < 0 else f"cuda:{gpu}"
    return engines.load_hugging_face_engine(name, languages, "", _EXTERNAL_BEAM_SIZE, device=device)
