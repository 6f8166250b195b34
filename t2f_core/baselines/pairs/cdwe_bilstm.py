"""The pipeline's text encoder as a pair classifier."""

from torch import Tensor

from t2f_core.baselines.pairs.layers import compute_match_features
from t2f_core.baselines.pairs.model import CorpusStatistics, PairHead, PairIndices, PairModel, TextBatch
from t2f_core.text.config import TextEncoderConfig
from t2f_core.text.encoder import CdweBiLstm


class CdweBiLstmClassifier(PairModel):
    def __init__(self, statistics: CorpusStatistics, config: TextEncoderConfig) -> None:
        super().__init__()
        self.encoder = CdweBiLstm(statistics.width, config)
        self.head = PairHead(2 * self.encoder.sentence_dim + 1)

    def extract_features(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        return compute_match_features(self.encoder.encode_padded(texts.words, texts.lengths), pairs)
