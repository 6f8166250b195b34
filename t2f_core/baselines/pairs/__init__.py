"""The paraphrase classifiers of Table 1, with their data and their trainer."""
