"""Running a BERT-type encoder of texts on ONNX Runtime."""

from collections.abc import Sequence
from functools import cached_property, partial

import joblib
import numpy as np

from skhet.pretrained._bert import BertNetwork
from skhet.pretrained._engine import Engine, no_tokenizer_error, usual_prefix
from skhet.pretrained._extra import require_text_extra
from skhet.pretrained._hub import ModelFiles, fetch_model, locate
from skhet.pretrained._pinned import PinnedEncoder
from skhet.pretrained._sentence_config import POOLING_FILE, SentenceConfig
from skhet.pretrained._tokenizer import TextTokenizer

_WEIGHTS_FILE = "model.safetensors"
_PINNED_FILES = (
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    POOLING_FILE,
    "tokenizer_config.json",
    "tokenizer.json",
    _WEIGHTS_FILE,
)


class OnnxEngine(Engine):
    """Gives the vectors that sentence-transformers gives, in 32 bits."""

    def __init__(self, name: str, files: ModelFiles, config: SentenceConfig) -> None:
        self.files = files
        self.config = config
        self.tokenizer = TextTokenizer(files, config.lowers_case)
        if not self.tokenizer.has_words:
            raise no_tokenizer_error(name)
        self.max_tokens = config.max_tokens
        self.revision = files.revision
        if config.default_prompt_name:
            self.default_prompt = config.prompts.get(config.default_prompt_name, "")
        else:
            self.prefix = usual_prefix(name, config.prompts)

    @cached_property
    def network(self) -> BertNetwork:
        """The graph, which is built on first use."""
        config = self.config.network
        path = self.files.folder / _WEIGHTS_FILE
        return BertNetwork(config, path, [config.n_layers], eight_bits=False)

    def embed(self, texts: list[str], prompt: str) -> np.ndarray:
        prompt = prompt or self.default_prompt
        n_left_out = 0
        if prompt and not self.config.pools_prompt:
            n_left_out = self.tokenizer.count_as_prompt(prompt)
        return self.run([prompt + text for text in texts], n_left_out)

    def run(self, texts: Sequence[str], n_left_out: int = 0) -> np.ndarray:
        """Return the texts' vectors, pooled without their first `n_left_out` tokens."""
        ids = [self.tokenizer.ids(text, self.config.max_tokens) for text in texts]
        return self.network.pooled(ids, partial(self._pool, n_left_out=n_left_out))

    def count_tokens(self, text: str) -> int:
        return self.tokenizer.count(text)

    def identity(self) -> str:
        files = self.revision or locate(self.files.folder)
        return joblib.hash(["onnx", files, repr(self.config)])

    def _pool(self, states: list[np.ndarray], n_left_out: int) -> np.ndarray:
        (tokens,) = states
        tokens = tokens[:, min(n_left_out, tokens.shape[1] - 1) :]
        vectors = np.hstack([_pooled(tokens, mode) for mode in self.config.pooling])
        if self.config.normalises:
            vectors = _of_length_one(vectors)
        return vectors[:, : self.config.width]


class PinnedEngine(OnnxEngine):
    """Runs a model that skhet chose, in 8 bits."""

    # Another processor's last digit can round a token to the next of its 255 levels,
    # and later layers then round otherwise too. Other weights differ by far more.
    tolerance = 0.15

    def __init__(
        self, pinned: PinnedEncoder, files: ModelFiles, config: SentenceConfig
    ) -> None:
        super().__init__(pinned.name, files, config)
        self.pinned = pinned
        self.n_layers = len(pinned.layers) or 1

    @cached_property
    def network(self) -> BertNetwork:
        """The graph, which is built on first use."""
        config = self.config.network
        layers = self.pinned.layers or [config.n_layers]
        path = self.files.folder / _WEIGHTS_FILE
        return BertNetwork(config, path, layers, eight_bits=True)

    def embed(self, texts: list[str], prompt: str) -> np.ndarray:
        return self.run([prompt + text for text in texts])

    def identity(self) -> str:
        return joblib.hash(["8 bits", super().identity(), self.pinned.layers])

    def _pool(self, states: list[np.ndarray], n_left_out: int) -> np.ndarray:
        if not self.pinned.layers:
            return super()._pool(states, n_left_out)
        return np.hstack([_of_length_one(tokens.mean(axis=1)) for tokens in states])


def open_pinned(pinned: PinnedEncoder) -> PinnedEngine:
    """Fetch a model that skhet chose."""
    require_text_extra('encoder="auto"')
    files = fetch_model(pinned.name, pinned.revision, _PINNED_FILES)
    config = SentenceConfig.read(files)
    if config is None:
        raise ValueError(f"{files.folder} does not hold the model {pinned.name!r}.")
    return PinnedEngine(pinned, files, config)


def open_in_onnx(name: str, settings: ModelFiles) -> OnnxEngine | None:
    """Fetch the rest of a model, or return None if it needs sentence-transformers."""
    config = SentenceConfig.read(settings)
    if config is None:
        return None

    def fetch(file: str) -> bool:
        # config.json is there already, and names the folder if the file is absent.
        return fetch_model(name, settings.revision, ["config.json", file]).has(file)

    if not fetch("tokenizer.json"):
        other_forms = ["sentencepiece.bpe.model", "merges.txt", "spiece.model"]
        if not any(map(fetch, ["vocab.txt", *other_forms])):
            raise no_tokenizer_error(name)
        tokenizer = settings.read_json("tokenizer_config.json").get("tokenizer_class")
        is_bert = tokenizer in (None, "BertTokenizer", "BertTokenizerFast")
        if not (is_bert and settings.has("vocab.txt")):
            return None
    if not fetch(_WEIGHTS_FILE):
        return None
    return OnnxEngine(name, settings, config)


def _pooled(tokens: np.ndarray, mode: str) -> np.ndarray:
    if mode == "cls":
        return tokens[:, 0]
    if mode == "max":
        return tokens.max(axis=1)
    return tokens.mean(axis=1)


def _of_length_one(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
