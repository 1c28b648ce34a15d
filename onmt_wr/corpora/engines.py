"""External translation engines for pivoting. Their libraries are optional dependencies."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from onmt_wr.corpora.cached_translation import TranslationEngine
from onmt_wr.corpora.engine_languages import (
    check_output_script,
    resolve_google_code,
    resolve_model_code,
)
from onmt_wr.errors import UserError
from onmt_wr.text.languages import get_base_language

DEFAULT_MODEL_TEMPLATE = "Helsinki-NLP/opus-mt-{}-{}"
_REQUIRED_PACKAGES = {"hf": "transformers sentencepiece", "google": "google-cloud-translate"}
# Marian selects the target language with a token such as >>ind<<, and MADLAD with <2id>.
_TARGET_TOKEN_PATTERN = re.compile(r">>(?P<marian>\w+)<<|<2(?P<madlad>[a-z]{2,3}(?:_\w+)?)>")
_NLLB_CODE_PATTERN = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")
_HUGGING_FACE_MAX_TOKENS = 1024
_HUGGING_FACE_BATCH_LINES = 32
# Google accepts 128 texts per request, and recommends at most 5,000 characters.
_GOOGLE_BATCH_LINES = 128
_GOOGLE_BATCH_CHARACTERS = 5000
_GOOGLE_RETRY_TIMEOUT_SECONDS = 300


@contextmanager
def _report_missing_package(engine_name: str) -> Iterator[None]:
    """Convert an ImportError into a UserError that says what to install."""
    try:
        yield
    except ImportError as error:
        raise UserError(
            f"the {engine_name} engine requires {error.name or 'a package'}, which is not "
            f"installed. In a clone, run `make setup-{engine_name}`; otherwise run "
            f"`{sys.executable} -m pip install {_REQUIRED_PACKAGES[engine_name]}`."
        ) from None


def get_default_model_name(languages: Sequence[str]) -> str:
    codes = [code if len(code) == 2 else get_base_language(code) for code in languages]
    return DEFAULT_MODEL_TEMPLATE.format(*codes)


def _set_tokenizer_languages(
    tokenizer: Any, languages: Sequence[str], model_name: str
) -> dict[str, int]:
    """Set the source language of an NLLB, M2M or mBART tokenizer.

    Returns the argument of `generate` that selects the target language.
    """
    token_ids_by_code = getattr(tokenizer, "lang_code_to_id", None)
    if not token_ids_by_code:
        token_ids_by_code = {
            token: token_id
            for token, token_id in tokenizer.get_vocab().items()
            if _NLLB_CODE_PATTERN.fullmatch(token)
        }
    source, target = languages
    tokenizer.src_lang = resolve_model_code(source, token_ids_by_code, model_name, is_target=False)
    target_code = resolve_model_code(target, token_ids_by_code, model_name, is_target=True)
    if type(tokenizer).__name__.startswith("MBartTokenizer"):  # The original mBART, not mBART-50.
        return {"decoder_start_token_id": token_ids_by_code[target_code]}
    return {"forced_bos_token_id": token_ids_by_code[target_code]}


def _find_target_token_prefix(tokenizer: Any, target_language: str, model_name: str) -> str:
    """Return the prefix that selects the target of a Marian or MADLAD model, or '' if none."""
    tokens_by_code = {}
    for token in tokenizer.get_vocab():
        match = _TARGET_TOKEN_PATTERN.fullmatch(token)
        if match:
            tokens_by_code[match["marian"] or match["madlad"]] = token
    if len(tokens_by_code) <= 1:
        return ""
    target_code = resolve_model_code(target_language, tokens_by_code, model_name, is_target=True)
    return f"{tokens_by_code[target_code]} "


def _find_task_prefix(model_config: Any, languages: Sequence[str]) -> str:
    """Return T5's prefix for the language pair, or '' if none. Without it, T5 copies its input."""
    tasks = getattr(model_config, "task_specific_params", None) or {}
    task = tasks.get(f"translation_{languages[0]}_to_{languages[1]}", {})
    return task.get("prefix", "")


@dataclass
class _HuggingFaceTranslator:
    model: Any
    tokenizer: Any
    prefix: str
    beam_size: int
    target_language_arguments: dict[str, int]  # Passed to `generate`.

    def translate(self, texts: list[str]) -> list[str]:
        """Translate a batch. The result is '' where the input or output would be truncated."""
        max_tokens = min(self.tokenizer.model_max_length, _HUGGING_FACE_MAX_TOKENS)
        prefixed_texts = [self.prefix + text for text in texts]
        input_ids = self.tokenizer(prefixed_texts, verbose=False)["input_ids"]
        valid_indices = [
            index for index, token_ids in enumerate(input_ids) if len(token_ids) <= max_tokens
        ]
        translations = [""] * len(texts)
        if not valid_indices:
            return translations
        output_ids = self._generate([prefixed_texts[index] for index in valid_indices], max_tokens)
        for index, token_ids in zip(valid_indices, output_ids, strict=True):
            # The first position is skipped because some decoders start with the EOS token.
            if self.tokenizer.eos_token_id in token_ids[1:]:
                translations[index] = self._decode(token_ids)
        return translations

    def _generate(self, texts: list[str], max_tokens: int) -> list[list[int]]:
        inputs = self.tokenizer(texts, padding=True, return_tensors="pt")
        source_length = inputs["input_ids"].shape[1]
        output_ids = self.model.generate(
            input_ids=inputs["input_ids"].to(self.model.device),
            attention_mask=inputs["attention_mask"].to(self.model.device),
            num_beams=self.beam_size,
            max_new_tokens=min(max_tokens - 1, 3 * source_length + 10),
            forced_eos_token_id=None,
            **self.target_language_arguments,
        )
        return output_ids.tolist()

    def _decode(self, token_ids: list[int]) -> str:
        language_token_ids = self.target_language_arguments.values()
        text_ids = [token_id for token_id in token_ids if token_id not in language_token_ids]
        return str(self.tokenizer.decode(text_ids, skip_special_tokens=True))


def load_hugging_face_engine(
    model_name: str, languages: Sequence[str], prefix: str, beam_size: int, device: str = "cpu"
) -> TranslationEngine:
    """Load a Hugging Face sequence-to-sequence model, by name or from a directory, on `device`.

    `prefix` is prepended to each line. If it is empty, the model's own prefix is used.
    """
    with _report_missing_package("hf"):
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        try:
            tokenizer = AutoTokenizer.from_pretrained(model_name, trust_remote_code=False)
            # The languages are validated first, because loading the weights is slow.
            target_language_arguments = {}
            if hasattr(tokenizer, "src_lang"):
                target_language_arguments = _set_tokenizer_languages(
                    tokenizer, languages, model_name
                )
            elif not prefix:
                prefix = _find_target_token_prefix(tokenizer, languages[1], model_name)
            model = AutoModelForSeq2SeqLM.from_pretrained(model_name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise UserError(
                f"cannot load {model_name}: {reason}\n--model also accepts a local directory"
            ) from None
    model = model.to(device).eval()
    model.generation_config.max_length = None
    has_target_token = bool(_TARGET_TOKEN_PATTERN.match(prefix))
    if not prefix:
        prefix = _find_task_prefix(model.config, languages)
    translator = _HuggingFaceTranslator(
        model, tokenizer, prefix, beam_size, target_language_arguments
    )

    settings = [f"beam {beam_size}", f"prefix {prefix!r}"]
    for token_id in target_language_arguments.values():
        settings.append(f"into {tokenizer.convert_ids_to_tokens(token_id)}")
    name = f"{model_name} ({', '.join(settings)})"

    def translate_batch(texts: list[str]) -> list[str]:
        translations = translator.translate(texts)
        if not target_language_arguments and not has_target_token:
            check_output_script(translations, languages[1], model_name)
        return translations

    return TranslationEngine(name, translate_batch, max_batch_lines=_HUGGING_FACE_BATCH_LINES)


def create_google_engine(
    from_language: str, to_language: str, endpoint: str | None
) -> TranslationEngine:
    """Create a Cloud Translation Basic client.

    It authenticates with GOOGLE_API_KEY if that is set, and otherwise with the application
    default credentials.
    """
    source_code = resolve_google_code(from_language, is_target=False)
    target_code = resolve_google_code(to_language, is_target=True)
    with _report_missing_package("google"):
        from google.api_core import exceptions, retry
        from google.auth.api_key import Credentials
        from google.auth.exceptions import GoogleAuthError
        from google.cloud import translate_v2

    api_key = os.environ.get("GOOGLE_API_KEY")
    try:
        client = translate_v2.Client(
            credentials=Credentials(api_key) if api_key else None,
            client_options={"api_endpoint": endpoint} if endpoint else None,
        )
    except GoogleAuthError:
        raise UserError(
            "the google engine has no credentials; "
            "set GOOGLE_API_KEY or GOOGLE_APPLICATION_CREDENTIALS"
        ) from None

    def is_transient_error(error: Exception) -> bool:
        if isinstance(error, exceptions.BadGateway | exceptions.GatewayTimeout):
            return True
        # The API reports an exceeded per-minute quota as HTTP 403, with this message.
        return retry.if_transient_error(error) or "Rate Limit Exceeded" in str(error)

    retry_policy = retry.Retry(is_transient_error, timeout=_GOOGLE_RETRY_TIMEOUT_SECONDS)
    send_request = retry_policy(client.translate)

    def translate_batch(texts: list[str]) -> list[str]:
        try:
            results = send_request(
                texts,
                source_language=source_code,
                target_language=target_code,
                format_="text",
            )
        except (exceptions.GoogleAPIError, GoogleAuthError, OSError, ValueError) as error:
            reason = str(error)
            if api_key:
                reason = reason.replace(api_key, "[key]")
            raise UserError(f"Google Translate failed: {reason}\nRun again to resume") from None
        return [result["translatedText"] for result in results]

    return TranslationEngine(
        "Google Cloud Translation",
        translate_batch,
        max_batch_lines=_GOOGLE_BATCH_LINES,
        max_characters=_GOOGLE_BATCH_CHARACTERS,
    )
