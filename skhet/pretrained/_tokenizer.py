"""A model's tokenizer, read by `tokenizers` as transformers would read it."""

from skhet.pretrained._hub import ModelFiles, damaged_error

# The names in tokenizer_config.json of the settings of BERT's normaliser.
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


class TextTokenizer:
    """Splits texts by a model's tokenizer.json, or else by BERT's vocab.txt.

    It takes one text at a time, as a batch would start threads on every core.
    """

    def __init__(self, files: ModelFiles, lowers_case: bool = False) -> None:
        from tokenizers import BertWordPieceTokenizer, Tokenizer, normalizers

        path = files.folder / "tokenizer.json"
        try:
            if path.is_file():
                tokenizer = Tokenizer.from_file(str(path))
            else:
                path = files.folder / "vocab.txt"
                pieces = BertWordPieceTokenizer(str(path))
                tokenizer = Tokenizer.from_str(pieces.to_str())
        except Exception as error:  # tokenizers raises nothing narrower
            raise damaged_error(path, error) from error
        tokenizer.no_padding()
        tokenizer.no_truncation()
        settings = files.read_json("tokenizer_config.json")
        is_bert = settings.get("tokenizer_class", "Bert").startswith("Bert")
        if is_bert and isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
            for key in _BERT_SETTINGS.keys() & settings.keys():
                setattr(tokenizer.normalizer, _BERT_SETTINGS[key], settings[key])
        if lowers_case:
            steps = [normalizers.Lowercase()]
            if tokenizer.normalizer is not None:
                steps.append(tokenizer.normalizer)
            tokenizer.normalizer = normalizers.Sequence(steps)
        self._tokenizer = tokenizer
        self._cut_side = settings.get("truncation_side", "right")
        self._n_special = tokenizer.num_special_tokens_to_add(False)

    @property
    def has_words(self) -> bool:
        """Whether it knows more than its special tokens."""
        n_added = len(self._tokenizer.get_added_tokens_decoder())
        return self._tokenizer.get_vocab_size(with_added_tokens=False) > n_added + 1

    def ids(self, text: str, limit: int) -> list[int]:
        """Return at most `limit` tokens, with the special ones at the ends."""
        tokens = self._tokenizer.encode(text, add_special_tokens=False)
        tokens.truncate(limit - self._n_special, direction=self._cut_side)
        # Some tokenizers drop all of a text, and add nothing.
        return self._tokenizer.post_process(tokens).ids or [0]

    def count(self, text: str) -> int:
        """Return the number of a text's tokens, with the special ones."""
        return len(self._tokenizer.encode(text))

    def count_as_prompt(self, prompt: str) -> int:
        """Return the number of tokens that come before a text with this prompt."""
        is_special = self._tokenizer.encode(prompt).special_tokens_mask
        return len(is_special) - sum(is_special[-1:])
