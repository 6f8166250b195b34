"""The logits that pairing optimises: the labeller's attributes, those measured from pixels, and realism."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from t2f_core.attributes.labeller import Labeller
from t2f_core.attributes.linear import Probe
from t2f_core.pairing.pixel_attributes import MEASURED_ATTRIBUTES, compute_glare_penalty, measure_attribute_logits
from t2f_core.runtime.device import Runtime


class AttributeScorer:
    def __init__(self, labeller: Labeller, runtime: Runtime) -> None:
        def extract_features(images: Tensor) -> Tensor:
            features = labeller.extract_features(images)
            logits = [labeller.head(features).float(), measure_attribute_logits(images), compute_glare_penalty(images)]
            return torch.cat([*logits, features.float()], dim=1)

        self.extractor = replace(labeller.to_extractor(runtime), network=extract_features)
        # A label in the data takes precedence over the measured attribute of the same name.
        measured = (f"measured {name}" if name in labeller.attributes else name for name in MEASURED_ATTRIBUTES)
        self.attributes = (*labeller.attributes, *measured, "looks real")

    def fit_realism_classifier(self, real: Tensor, fake: Tensor) -> Callable[[Tensor], Tensor]:
        """Fit on the extractor's outputs for `real` and `fake` images, and return a map from such outputs to logits."""
        count = len(self.attributes) - 1  # the outputs are `count` logits, the glare, and the labeller's features
        labels = torch.cat([torch.ones(len(real), 1), torch.zeros(len(fake), 1)])
        classifier = Probe.fit(torch.cat([real, fake])[:, count + 1 :], labels, self.attributes[count:], balanced=True)

        def compute_logits(outputs: Tensor) -> Tensor:
            realism = classifier(outputs[:, count + 1 :]) - outputs[:, count : count + 1]
            return torch.cat([outputs[:, :count], realism], dim=1)

        return compute_logits
