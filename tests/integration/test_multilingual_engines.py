"""Language selection for tiny NLLB, M2M, mBART and Marian models. Requires `make setup-hf`."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

from onmt_wr.corpora.engines import load_hugging_face_engine

transformers = pytest.importorskip("transformers")
sentencepiece = pytest.importorskip("sentencepiece")

SOURCE_TEXT = "open it"
TARGET_TEXTS = ["buka pintu", "kai men"]
MAX_TRAINING_STEPS = 250
MODEL_SETTINGS = {
    "d_model": 32,
    "dropout": 0.0,
    "max_position_embeddings": 64,
    "encoder_layers": 1,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 32,
    "encoder_layerdrop": 0.0,
    "decoder_layers": 1,
    "decoder_attention_heads": 2,
    "decoder_ffn_dim": 32,
    "decoder_layerdrop": 0.0,
}


class ModelFamily(NamedTuple):
    tokenizer_class: str
    config_class: str
    english_token: str
    target_tokens: dict[str, str]  # By language code, in the order of TARGET_TEXTS.


FAMILIES = {
    "nllb": ModelFamily(
        "NllbTokenizer", "M2M100Config", "eng_Latn", {"id": "ind_Latn", "zh_CN": "zho_Hans"}
    ),
    "m2m": ModelFamily(
        "M2M100Tokenizer", "M2M100Config", "__en__", {"id": "__id__", "zh_CN": "__zh__"}
    ),
    "mbart-50": ModelFamily(
        "MBart50Tokenizer", "MBartConfig", "en_XX", {"id": "id_ID", "zh_CN": "zh_CN"}
    ),
    "mbart": ModelFamily(
        "MBartTokenizer", "MBartConfig", "en_XX", {"tr": "tr_TR", "zh_CN": "zh_CN"}
    ),
    "marian": ModelFamily(
        "MarianTokenizer", "MarianConfig", "", {"id": ">>ind<<", "zh_CN": ">>cmn_Hans<<"}
    ),
}


def train_sentencepiece(family_name):
    """Write sp.model, in which each word of the texts is one piece, and return its pieces."""
    texts = [SOURCE_TEXT, *TARGET_TEXTS]
    if family_name == "nllb":
        options = {"model_type": "bpe"}  # NLLB's tokenizer can only produce words by merges.
    else:
        options = {"user_defined_symbols": [f"▁{word}" for word in " ".join(texts).split()]}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*texts, "other words"]),
        model_prefix="sp",
        vocab_size=100,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    vocabulary_lines = Path("sp.vocab").read_text().splitlines()
    return [line.split("\t")[0] for line in vocabulary_lines[3:]]  # Without the special tokens.


def build_tokenizer(family_name):
    family = FAMILIES[family_name]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *train_sentencepiece(family_name)]
    if family_name == "marian":
        tokens.extend(family.target_tokens.values())
    Path("vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))

    tokenizer_class = getattr(transformers, family.tokenizer_class)
    if family_name == "m2m":
        return tokenizer_class("vocab.json", "sp.model")
    if family_name == "marian":
        return tokenizer_class("sp.model", "sp.model", "vocab.json")
    Path("sp.model").rename("sentencepiece.bpe.model")
    if family_name == "nllb":
        language_tokens = [family.english_token, *family.target_tokens.values()]
        return tokenizer_class.from_pretrained(".", additional_special_tokens=language_tokens)
    return tokenizer_class.from_pretrained(".")


def build_training_batch(family_name, tokenizer):
    """Return encoder and decoder token IDs for each target, in the family's published layout."""
    family = FAMILIES[family_name]
    english_id = tokenizer.convert_tokens_to_ids(family.english_token)
    eos_id = tokenizer.eos_token_id
    source_ids = tokenizer(SOURCE_TEXT, add_special_tokens=False).input_ids
    encoder_ids = []
    decoder_ids = []
    for token, text in zip(family.target_tokens.values(), TARGET_TEXTS, strict=True):
        language_id = tokenizer.convert_tokens_to_ids(token)
        target_ids = tokenizer(text, add_special_tokens=False).input_ids
        if family_name == "mbart":
            encoder_ids.append([*source_ids, eos_id, english_id])
            decoder_ids.append([language_id, *target_ids, eos_id])
        elif family_name == "marian":
            encoder_ids.append([language_id, *source_ids, eos_id])
            decoder_ids.append([eos_id, *target_ids, eos_id])
        else:
            encoder_ids.append([english_id, *source_ids, eos_id])
            decoder_ids.append([eos_id, language_id, *target_ids, eos_id])
    return torch.tensor(encoder_ids), torch.tensor(decoder_ids)


def train_model(family_name, tokenizer, encoder_ids, decoder_ids):
    """Return a model that has memorized the batch."""
    torch.manual_seed(1)
    config = getattr(transformers, FAMILIES[family_name].config_class)(
        vocab_size=max(int(decoder_ids.max()), len(tokenizer)) + 1,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
        decoder_start_token_id=tokenizer.eos_token_id,
        **MODEL_SETTINGS,
    )
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    labels = decoder_ids[:, 1:].contiguous()
    # The first label is skipped if it is the language token, which generation forces.
    first_predicted = 0 if family_name in ("mbart", "marian") else 1
    for _ in range(MAX_TRAINING_STEPS):
        output = model(encoder_ids, decoder_input_ids=decoder_ids[:, :-1], labels=labels)
        label_probabilities = output.logits.softmax(-1).gather(-1, labels.unsqueeze(-1))
        if label_probabilities[:, first_predicted:].min() > 0.6:
            break
        optimizer.zero_grad()
        output.loss.backward()
        optimizer.step()
    return model


@pytest.mark.parametrize("family_name", FAMILIES)
def test_engine_selects_source_and_target_language(family_name):
    family = FAMILIES[family_name]
    tokenizer = build_tokenizer(family_name)
    encoder_ids, decoder_ids = build_training_batch(family_name, tokenizer)
    train_model(family_name, tokenizer, encoder_ids, decoder_ids).save_pretrained("model")
    if family_name != "marian":
        # The engine must replace this incorrect source language.
        tokenizer.src_lang = family.target_tokens["zh_CN"].strip("_")
    tokenizer.save_pretrained("model")

    embedding_inputs = []

    def record_embedding_input(module, inputs):
        if isinstance(module, torch.nn.Embedding):
            embedding_inputs.extend(inputs)

    with torch.nn.modules.module.register_module_forward_pre_hook(record_embedding_input):
        for index, language in enumerate(family.target_tokens):
            embedding_inputs.clear()
            engine = load_hugging_face_engine("model", ["en", language], prefix="", beam_size=1)
            assert engine.translate([SOURCE_TEXT]) == [TARGET_TEXTS[index]]
            assert embedding_inputs[0].tolist() == [encoder_ids[index].tolist()]
