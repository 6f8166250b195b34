"""Training text for the text encoder: a caption grammar and a corpus of free-form descriptions."""

from t2f_core.data.grammar.corpus import load_free_form_captions
from t2f_core.data.grammar.generation import generate_caption
from t2f_core.data.grammar.labels import ATTRIBUTES, LabeledCaption

__all__ = ["ATTRIBUTES", "LabeledCaption", "generate_caption", "load_free_form_captions"]
