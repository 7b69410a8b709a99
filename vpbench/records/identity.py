"""The hashes that name runs, evaluations and rows.

An identity is a flat dict of the settings that change the result. Its keys under `code.` hold the digests of sources
that are being edited.
"""

from vpbench.hashing import digest
from vpbench.records.schema import Settings


def released(identity: Settings) -> Settings:
    return {key: value for key, value in identity.items() if not key.startswith("code.")}


def run_id(identity: Settings, seed: int) -> str:
    """Versions of a run that differ only in edited code share the first ten digits."""
    return digest([released(identity), seed])[:10] + digest(identity)[:6]


def evaluation_id(protocol_id: str, prediction: Settings) -> str:
    return digest([protocol_id, prediction])


def row_key(training: Settings, prediction: Settings) -> str:
    """The same for all seeds of an entry."""
    return digest([training, prediction])
