"""The attribute labeller: a pretrained ResNet fine-tuned on the photos, which labels generator samples."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.data.photos import PhotoDataset
from t2f_core.data.transforms import Augmenter
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.pixels import to_float
from t2f_core.pretrained.extractor import (
    IMAGENET_STATISTICS,
    FeatureExtractor,
    fold_batch_norm,
    freeze_network,
    preprocess_images,
)
from t2f_core.pretrained.timm_models import load_resnet
from t2f_core.runtime.device import Runtime
from t2f_core.training.config import TrainingConfig
from t2f_core.training.loop import Trainer, compute_cosine_lr
from t2f_core.training.sampling import TargetShareSampler

_INPUT_PX = 64
_MIN_LABEL_SHARE = 0.1


class Labeller(nn.Module):
    """The ResNet `model` with a logit per attribute, minus its max pool and last stage, which suit larger images."""

    def __init__(self, model: str, attributes: tuple[str, ...]) -> None:
        super().__init__()
        self.attributes = attributes
        resnet, _ = load_resnet(model)
        self.body = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.layer1, resnet.layer2, resnet.layer3)
        self.head = nn.Linear(resnet.feature_info[3]["num_chs"], len(attributes))

    def forward(self, images: Tensor) -> Tensor:
        """`images` [B, 3, H, W] in [-1, 1] -> a logit per attribute, [B, K]."""
        return self.head(self.extract_features(images)).float()

    def extract_features(self, images: Tensor) -> Tensor:
        return self.body(preprocess_images(images, _INPUT_PX, IMAGENET_STATISTICS)).mean(dim=(2, 3))

    def to_extractor(self, runtime: Runtime) -> FeatureExtractor:
        """Freeze this network in place, and wrap it as an extractor of logits on `runtime`."""
        freeze_network(fold_batch_norm(self), runtime)
        return FeatureExtractor("labeller", "", self, runtime)

    def save(self, path: Path) -> None:
        save_weights(path, "labeller", self.state_dict(), self.attributes)

    @classmethod
    def load(cls, path: Path, model: str) -> Labeller:
        tensors, attributes = load_weights(path, "labeller")
        labeller = cls(model, tuple(attributes))
        labeller.load_state_dict(tensors)
        return labeller


class LabellerTrainer(Trainer):
    def __init__(
        self, labeller: Labeller, photos: PhotoDataset, labels: Tensor, config: TrainingConfig, runtime: Runtime
    ) -> None:
        """`labels` [N, K] holds 1, 0 or NaN for the N `photos`."""
        super().__init__()
        self.labeller = runtime.move_to_device(labeller)
        self.photos = photos
        self.labels = labels
        self.config = config
        self.runtime = runtime
        self.sampler = TargetShareSampler(labels, [_MIN_LABEL_SHARE] * labels.shape[1])
        self.augment = Augmenter(jitter=True)
        self.optimizers = {"labeller": torch.optim.AdamW(self.parameters(), weight_decay=0.05, fused=True)}

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = self.sampler(self.config.batch, rng)
        labels = self.labels[rows].to(self.runtime.device)
        with self.runtime.autocast():
            logits = self.labeller(to_float(self.augment(self.photos[rows], rng), self.runtime.device))
        is_labelled = ~labels.isnan()
        loss = F.binary_cross_entropy_with_logits(logits[is_labelled], labels[is_labelled])
        self.step_optimizer("labeller", loss, compute_cosine_lr(self.config, examples_seen))
        return {"loss": loss, "accuracy": compute_accuracy(logits, labels)}


def compute_accuracy(logits: Tensor, labels: Tensor) -> Tensor:
    """The fraction of the non-NaN `labels` that match the sign of their `logits`."""
    return ((logits > 0) == labels)[~labels.isnan()].float().mean()
