"""The registry of pair baselines. Table 1's stages and rows derive from it."""

from collections.abc import Callable

from t2f_core.baselines.pairs import am_cnn, arc1, arc2, bi_cnn_mi, br_bilstm, brnn, cnn_svm, nlm_rae
from t2f_core.baselines.pairs.config import BaselineConfig
from t2f_core.baselines.pairs.model import CorpusStatistics, PairModel

PAIR_BASELINES: dict[str, Callable[[CorpusStatistics, BaselineConfig], PairModel]] = {
    "CNN-SVM": cnn_svm.CnnSvm,
    "NLM-RAE": nlm_rae.NlmRae,
    "ARC-I": arc1.Arc1,
    "ARC-II": arc2.Arc2,
    "AM-CNN": am_cnn.AmCnn,
    "BRNN": brnn.Brnn,
    "Bi-CNN-MI": bi_cnn_mi.BiCnnMi,
    "BR-BiLSTM": br_bilstm.BrBiLstm,
}
ENCODER_SYSTEM = "CDWE-BiLSTM"
