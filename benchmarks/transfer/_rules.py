"""Rules of thumb for some data sets, model-written from the classes' meaning alone."""

import numpy as np
import pandas as pd

_SENTIMENT = [
    ("positive", "good|great|best|nice|excellent|perfect"),
    ("positive", "love|enjoy|recommend|favou?rite"),
    ("positive", "amazing|wonderful|beautiful|delicious|funny|friendly|charming"),
    ("negative", "bad|worst|terrible|awful|poor|horrible"),
    ("negative", "dull|boring|bland|slow|rude|disappoint|waste|mess"),
    ("negative", r"not\b|no\b|never|nothing|\w*n't"),
]
KEYWORDS = {
    "sst2": _SENTIMENT,
    "uci-yelp": _SENTIMENT,
    "ag-news": [
        ("world", "minister|president|election|government|united nations"),
        ("world", "killed|troops|bomb|rebel|iraq|military"),
        ("sports", "team|coach|season|league|champion|olympic"),
        ("sports", r"game|win\b|victory|beat\b|cup\b"),
        ("business", "profit|shares|stocks|earnings|sales|investor"),
        ("business", "price|market|bank|econom|billion"),
        ("science and technology", "software|internet|computer|microsoft|web|online"),
        ("science and technology", "scientist|research|space|nasa|technolog"),
    ],
    "emotion": [
        ("joy", "happy|glad|excit|good|great|confident|proud|enjoy"),
        ("sadness", "sad|depress|lonely|miserable|hurt|hopeless|cry|lost"),
        ("anger", "angry|annoy|irritat|frustrat|hate|furious|rude|resent"),
        ("fear", "afraid|scared|nervous|anxious|terrif|frighten|worr"),
        ("love", "lov|caring|romantic|tender|sweet|passion|affection"),
        ("surprise", "surpris|amaz|shock|stun|curious|impress"),
    ],
}


def keyword_guesses(name, texts):
    """Each rule gives its class to the texts with a word that begins so."""
    texts = pd.Series(texts, dtype=object)
    return pd.DataFrame(
        {
            words: np.where(texts.str.contains(rf"(?i)\b(?:{words})"), label, None)
            for label, words in KEYWORDS[name]
        }
    )


CONDITIONS = {
    "pima": [
        ("diabetes", "Glucose >= 140"),
        ("diabetes", "BMI >= 35 and Age >= 35"),
        ("no diabetes", "0 < Glucose < 105"),
        ("no diabetes", "0 < BMI < 26"),
        ("no diabetes", "Age < 25"),
    ],
    "adult": [
        ("income over 50K", "`capital-gain` > 5000"),
        ("income over 50K", "`education-num` >= 13 and age >= 35"),
        ("income up to 50K", "age < 27"),
        ("income up to 50K", "`hours-per-week` < 35"),
        ("income up to 50K", "`education-num` <= 9"),
    ],
    "penguins": [
        ("Gentoo", "body_mass_g > 4600"),
        ("Adelie", "bill_length_mm < 41"),
        ("Chinstrap", "island == 'Dream'"),
    ],
}


def condition_guesses(name, table):
    """Each rule gives its class to the rows that meet its condition."""
    return pd.DataFrame(
        {rule: np.where(table.eval(rule), c, None) for c, rule in CONDITIONS[name]}
    )
