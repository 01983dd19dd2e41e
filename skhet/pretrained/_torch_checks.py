"""What transformers leaves unchecked in a model, be it an encoder or a teacher."""

from __future__ import annotations

from typing import TYPE_CHECKING

from skhet.pretrained._engine import no_tokenizer_error

if TYPE_CHECKING:
    from torch.nn import Module
    from transformers import PreTrainedTokenizerBase

_POSITION_TABLES = {"position_embeddings", "embed_positions", "positions_embed", "wpe"}


def check_vocabulary(tokenizer: PreTrainedTokenizerBase, name: str) -> None:
    """Refuse the tokenizer without words that stands in for missing files."""
    special = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
    # SentencePiece's also holds the mark for a space.
    if len(tokenizer) <= len(special) + 1:
        raise no_tokenizer_error(name)


def count_positions(network: Module) -> float:
    """Return the most tokens that a network takes: infinity if no table limits them."""
    limits = [float("inf")]
    for name, module in network.named_modules():
        size = getattr(module, "num_embeddings", None)
        if size is None or name.rpartition(".")[2] not in _POSITION_TABLES:
            continue
        # RoBERTa's positions start after its padding token, and BART's at an offset.
        padding_id = getattr(module, "padding_idx", None)
        if padding_id is None:
            limits.append(size - getattr(module, "offset", 0))
        else:
            limits.append(size - padding_id - 1)
    return min(limits)
