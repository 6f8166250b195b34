"""A small DINOv2 with random weights. The real one takes half of the evaluation time of a pipeline test."""

import torch
from transformers import Dinov2Config, Dinov2Model


def save_tiny_dino(directory):
    """Save the model in `directory`, and return its path as a value for `models.judge`."""
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=1, image_size=112, patch_size=14)
    Dinov2Model(config).save_pretrained(directory)
    return str(directory)
