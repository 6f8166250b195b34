"""A tiny Chinese-CLIP with random weights, saved as cn-clip publishes its checkpoints."""

from pathlib import Path

import torch

WIDTH, TEXT_LAYERS, IMAGE_PX = 64, 4, 32


def build_network():
    """The same model at every call. As in the published files, most of its weights are fp16."""
    from cn_clip.clip.model import CLIP, convert_weights

    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = CLIP(
            embed_dim=WIDTH,
            image_resolution=IMAGE_PX,
            vision_layers=2,
            vision_width=WIDTH,
            vision_patch_size=8,
            vocab_size=21128,
            text_attention_probs_dropout_prob=0.1,
            text_hidden_act="gelu",
            text_hidden_dropout_prob=0.1,
            text_hidden_size=WIDTH,
            text_initializer_range=0.1,  # at the usual 0.02, an untrained model gives all texts nearly one embedding
            text_intermediate_size=2 * WIDTH,
            text_max_position_embeddings=512,
            text_num_attention_heads=1,
            text_num_hidden_layers=TEXT_LAYERS,
            text_type_vocab_size=2,
        )
    convert_weights(model)
    return model.eval()


def save_checkpoint(path) -> Path:
    """Write the checkpoint to the file `path`."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    state = {f"module.{name}": tensor for name, tensor in build_network().state_dict().items()}
    torch.save({"epoch": 1, "step": 1, "name": "tiny", "state_dict": state}, path)
    return path
