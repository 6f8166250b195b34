# The paper profile: real data on GPU workers, with the paper's own models.
# Every key is described in docs/parameters.md. Budgets are in thousands of examples seen.
profile: paper
runtime:
  text_cache_gb: 100
data:
  resolution: 256
models:
  text_backbone:
    model: cn-clip/ViT-B-16
  image_encoder: cn-clip/ViT-B-16
  fid: pytorch-fid
  face_embedder: facenet/vggface2
caption:
  per_photo: 5
labeller:
  total_kimg: 300
train_text:
  total_kimg: 2000
  batch: 128
  free_form_share: 0.22
generator:
  checkpoint: models/stylegan.pkl
  architecture:
    version: 1
    channels: [512, 512, 512, 512, 256, 128, 64]
    z_dim: 512
    hidden_dim: 512
    w_dim: 512
    mapping_layers: 8
    noise: true
    upsample: fir
    first_rgb_px: 4
  training:
    learning_rate: 0.0025
    decay_from_kimg: 5000
    discriminator_channels: [512, 512, 256, 128, 64, 32]
    r1_weight: 1.0
    feature_weight: 0
pair_latents:
  samples: 200000
train_mapper:
  paper:
    total_kimg: 500
    batch: 4
  flow:
    total_kimg: 20000
    width: 1024
    blocks: 6
    spread: 0.0  # untried on large generators
judges:
  training_photos: 30000
  validation_photos: 2000
  test_photos: 5000
evaluate:
  faces_per_prompt: 8
