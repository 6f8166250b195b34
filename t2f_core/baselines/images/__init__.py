"""The text-to-image systems that Tables 2 and 3 compare with the paper's."""
