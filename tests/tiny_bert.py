"""A tiny random model in sentence-transformers' files, made without torch."""

import json
import string

import numpy as np
from safetensors.numpy import save_file
from tokenizers import BertWordPieceTokenizer

WIDTH = 32
WORDS = ["refund", "fee", "bill", "parcel", "box", "depot", "login", "email", "so"]
SIGNS = [*string.ascii_letters, *string.digits]
TOKENS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *SIGNS]
TOKENS += [f"##{sign}" for sign in SIGNS]


def random_weights(seed, n_positions):
    rng = np.random.default_rng(seed)
    tables = {"word": len(TOKENS), "position": n_positions, "token_type": 2}
    weights = {
        f"embeddings.{name}_embeddings.weight": rng.normal(size=(size, WIDTH))
        for name, size in tables.items()
    }
    norms = ["embeddings"]
    for layer in ["encoder.layer.0", "encoder.layer.1"]:
        norms += [f"{layer}.attention.output", f"{layer}.output"]
        square = ["self.query", "self.key", "self.value", "output.dense"]
        shapes = {f"attention.{name}": (WIDTH, WIDTH) for name in square}
        shapes |= {"intermediate.dense": (64, WIDTH), "output.dense": (WIDTH, 64)}
        for name, shape in shapes.items():
            weights[f"{layer}.{name}.weight"] = rng.normal(0, 0.15, shape)
            weights[f"{layer}.{name}.bias"] = rng.normal(0, 0.1, shape[0])
    for name in norms:
        weights[f"{name}.LayerNorm.weight"] = rng.normal(1, 0.1, WIDTH)
        weights[f"{name}.LayerNorm.bias"] = rng.normal(0, 0.1, WIDTH)
    return {name: tensor.astype(np.float32) for name, tensor in weights.items()}


def write_bert(
    folder,
    *,
    seed=0,
    modules=("Transformer", "Pooling", "Normalize"),
    config=(),
    transformer=(),
    pooling=(("pooling_mode_mean_tokens", True),),
    model=(),
    tokenizer=(),
):
    """Return the folder. The last five arguments add to its files of settings."""
    config = {
        "model_type": "bert",
        "vocab_size": len(TOKENS),
        "hidden_size": WIDTH,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 64,
        "pad_token_id": 1,
    } | dict(config)
    settings = {
        "config.json": config,
        "tokenizer_config.json": {"tokenizer_class": "BertTokenizer"} | dict(tokenizer),
    }
    if modules:
        (folder / "1_Pooling").mkdir()
        settings["modules.json"] = [
            {
                "idx": i,
                "name": str(i),
                "path": f"{i}_{name}" if i else "",
                "type": f"sentence_transformers.models.{name}",
            }
            for i, name in enumerate(modules)
        ]
        settings["sentence_bert_config.json"] = dict(transformer)
        settings["config_sentence_transformers.json"] = dict(model)
        settings["1_Pooling/config.json"] = dict(
            pooling, word_embedding_dimension=WIDTH
        )
    for name, content in settings.items():
        (folder / name).write_text(json.dumps(content))
    vocabulary = {token: i for i, token in enumerate(TOKENS)}
    BertWordPieceTokenizer(vocabulary).save(str(folder / "tokenizer.json"))
    weights = random_weights(seed, config["max_position_embeddings"])
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder
