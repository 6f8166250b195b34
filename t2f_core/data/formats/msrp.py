"""The Microsoft Research Paraphrase Corpus, with each pair of paraphrases as two captions of one absent image."""

from t2f_core.data.formats.dataset import Caption, DatasetListing, SourceLocation
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers.tables import build_schema
from t2f_core.errors import InputError

MARKER_PATTERNS = ("msr_paraphrase_t*.txt",)
_COLUMNS = ("quality", "#1 id", "#2 id", "#1 string", "#2 string")


def read_dataset(reader: SourceReader, location: SourceLocation) -> DatasetListing:
    """List the sentence pairs at `location` through `reader`."""
    captions = []
    identities = {}
    splits = []
    for path in location.marker_paths:
        for row in reader.read_table(path, build_schema(_COLUMNS), quoted=False).rows:
            pair = f"{row['#1 id']}-{row['#2 id']}"
            if row["quality"] not in ("0", "1"):
                raise InputError(f"{path}: the pair {pair} has quality {row['quality']!r}, not 0 or 1")
            for number in "12":
                name = pair if row["quality"] == "1" else f"{pair}#{number}"
                captions.append(Caption(name, row[f"#{number} string"], pair))
                # One identity keeps both sentences of a pair in the same sampled split.
                identities[name] = pair
                splits.append((name, "train" if "train" in path.name.lower() else "test"))
    return DatasetListing(captions=captions, identities=identities, splits=splits)
