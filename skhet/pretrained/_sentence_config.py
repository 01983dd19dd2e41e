"""Reading a sentence-transformers model's settings, without that package."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from skhet._exceptions import ModelUnavailableError
from skhet.pretrained._bert import BertConfig
from skhet.pretrained._hub import ModelFiles, fetch_model

POOLING_FILE = "1_Pooling/config.json"
_SETTINGS_FILES = (
    "modules.json",
    "config.json",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    POOLING_FILE,
)
# Older models have a flag for each way of pooling.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
}
# The settings of the Transformer module that are reproduced here.
_READ_SETTINGS = {"max_seq_length", "do_lower_case"}
_PLAIN_SETTINGS = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "modality_config": {
        "text": {"method": "forward", "method_output_name": "last_hidden_state"}
    },
}


def fetch_settings(name: str, revision: str | None) -> tuple[str, ModelFiles]:
    """Return a model's full name, and its small files of settings.

    A name with no owner, such as "all-MiniLM-L6-v2", is one of sentence-transformers'
    own, or else one of Hugging Face's first models, such as "roberta-base".
    """
    if "/" in name or Path(name).is_dir():
        return name, fetch_model(name, revision, (), _SETTINGS_FILES)
    try:
        return fetch_settings(f"sentence-transformers/{name}", revision)
    except ModelUnavailableError:
        return name, fetch_model(name, revision, (), _SETTINGS_FILES)


@dataclass(frozen=True)
class SentenceConfig:
    """How a BERT-type model turns a text into one vector."""

    network: BertConfig
    max_tokens: int
    lowers_case: bool
    pooling: tuple[str, ...]  # of "cls", "max" and "mean", side by side
    pools_prompt: bool
    normalises: bool
    width: int | None  # to which the vector is cut
    prompts: Mapping[str, str]
    default_prompt_name: str | None

    @classmethod
    def read(cls, files: ModelFiles) -> Self | None:
        """Return None for a model that only sentence-transformers can run."""
        network = BertConfig.read(files.read_json("config.json"))
        modules = files.read_json("modules.json")
        transformer = files.read_json("sentence_bert_config.json")
        model = files.read_json("config_sentence_transformers.json")
        # A plain network of transformers' has no modules, and gets the mean.
        pooling = files.read_json(POOLING_FILE) if modules else {"pooling_mode": "mean"}
        modes = _pooling_modes(pooling)
        is_supported = (
            modes
            and set(modes) <= set(_POOLING_FLAGS.values())
            and _are_plain_modules(modules)
            and _is_plain_transformer(transformer)
            and model.get("model_type", "SentenceTransformer") == "SentenceTransformer"
        )
        if network is None or not is_supported:
            return None
        limit = (
            transformer.get("max_seq_length")
            or files.read_json("tokenizer_config.json").get("model_max_length")
            or network.max_tokens
        )
        return cls(
            network,
            max_tokens=int(min(limit, network.max_tokens)),
            lowers_case=bool(transformer.get("do_lower_case")),
            pooling=modes,
            pools_prompt=bool(pooling.get("include_prompt", True)),
            normalises=len(modules) == 3,
            width=model.get("truncate_dim"),
            prompts=model.get("prompts") or {},
            default_prompt_name=model.get("default_prompt_name"),
        )


def _pooling_modes(pooling: Mapping[str, Any]) -> tuple[str, ...]:
    modes = pooling.get("pooling_mode")
    if isinstance(modes, str):
        return (modes,)
    if modes:
        return tuple(modes)
    flags = [key for key in pooling if key.startswith("pooling_mode_") and pooling[key]]
    return tuple(sorted(_POOLING_FLAGS.get(flag, flag) for flag in flags))


def _are_plain_modules(modules: list[dict[str, str]]) -> bool:
    """Tell whether they are a Transformer, a Pooling and perhaps a Normalize."""
    if not modules:
        return True
    types = [module["type"].split(".") for module in modules]
    names = [parts[-1] for parts in types]
    return (
        all(parts[0] == "sentence_transformers" for parts in types)
        and names[:2] == ["Transformer", "Pooling"]
        and names[2:] in ([], ["Normalize"])
        and [module["path"] for module in modules[:2]] == ["", "1_Pooling"]
    )


def _is_plain_transformer(settings: Mapping[str, object]) -> bool:
    return all(
        key in _READ_SETTINGS or not value or value == _PLAIN_SETTINGS.get(key)
        for key, value in settings.items()
    )
