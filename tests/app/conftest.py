import numpy as np
import pandas as pd
import pytest

WORDS = {
    "billing": "billing invoice charge refund payment price receipt",
    "delivery": "delivery parcel courier late tracking package address",
    "login": "login password account reset locked username code",
}


@pytest.fixture
def tickets():
    """Ninety tickets, each of whose messages starts with its topic."""
    rng = np.random.default_rng(0)
    topics = list(WORDS) * 30
    messages = [
        " ".join([topic, *rng.choice(WORDS[topic].split(), 6)]) for topic in topics
    ]
    ids = [f"{i:04}" for i in range(len(topics))]
    return pd.DataFrame({"ticket_id": ids, "message": messages, "Topic": topics})
