"""The adversarial losses of Eq. 17 to 20, on logits: D(x) is the sigmoid of the discriminator's output."""

import torch
import torch.nn.functional as F
from torch import Tensor


def compute_value_function(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Eq. 17: V(D, G) = E log D(x) + E log(1 - D(G(z)))."""
    return F.logsigmoid(real_logits).mean() + F.logsigmoid(-fake_logits).mean()


def compute_discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Eq. 18 (first line) and Eq. 20: the discriminator maximises V."""
    return -compute_value_function(real_logits, fake_logits)


def compute_generator_loss(fake_logits: Tensor) -> Tensor:
    """Eq. 18 (second line) and Eq. 19, as -E log D(G(z)).

    This is the non-saturating form that Eq. 5 also uses. It has the optimum of E log(1 - D(G(z))), and keeps its
    gradient when the discriminator rejects the fakes confidently.
    """
    return -F.logsigmoid(fake_logits).mean()


def compute_r1_penalty(real_logits: Tensor, images: Tensor) -> Tensor:
    """Half the mean squared norm of the gradient of `real_logits` at the real `images` (Mescheder et al., 2018)."""
    (gradient,) = torch.autograd.grad(real_logits.sum(), images, create_graph=True)
    return gradient.square().sum(dim=(1, 2, 3)).mean() / 2
