caption:
  english_share: 0.08
  free_form: true
  per_photo: 3
data:
  drawn_faces: 1200
  main: celeba
  resolution: 128
  sources:
    celeba:
      captions: both
      path: data/celeba
evaluate:
  examples:
  - 戴眼镜的中年男人
  - 金色长发的年轻女孩，笑得很开心
  - 留着络腮胡的黑发小伙子，表情严肃
  - 头发花白的老爷爷，面带微笑
  - 齐刘海的黑发姑娘，涂着口红
  - 光头大叔，没有戴眼镜
  faces_per_prompt: 4
  test_prompts: null
  variety_faces: 16
gate:
  max_fid_ratio: 1.1
  min_text_gain: -0.01
generator:
  architecture:
    channels:
    - 256
    - 192
    - 96
    - 48
    - 16
    - 16
    first_rgb_px: 16
    hidden_dim: 128
    mapping_layers: 2
    noise: false
    upsample: bilinear
    version: 2
    w_dim: 128
    z_dim: 128
  checkpoint: models/generator-64px.safetensors
  discriminator: models/checkpoint-64px.pt
  training:
    augment_target: 0.6
    average_half_life_kimg: 12
    batch: 16
    decay_from_kimg: 30
    discriminator_channels:
    - 192
    - 128
    - 64
    - 32
    - 16
    feature_weight: 3.0
    learning_rate: 0.0018
    r1_interval: 8
    r1_weight: 0.5
    rare_attributes:
    - Eyeglasses
    - Wearing_Hat
    - Bald
    - Gray_Hair
    - Mustache
    rare_share: 0.11
    total_kimg: 100
    warm_up_kimg: 4.0
judges:
  probe: null
  test_photos: 2000
  training_photos: 15000
  validation_photos: 1000
labeller:
  batch: 64
  learning_rate: 0.002
  total_kimg: 32
models:
  face_embedder: facebook/dinov2-small
  fid: timm/inception_v3.tv_in1k
  image_encoder: timm/resnet18.a1_in1k
  judge: facebook/dinov2-small
  labeller: timm/resnet18.a1_in1k
  text_backbone:
    layers:
    - 3
    - -1
    model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
pair_latents:
  label_weight: 4.0
  per_caption: 16
  photo_weight: 12.0
  photo_weight_without_labels: 80.0
  samples: 40000
profile: small
realism:
  key_point_samples: 16000
  reference: test
  sizes:
  - 5000
  - 10000
  - 15000
  - 20000
  - 25000
  - 30000
  - 35000
  - 40000
runtime:
  device: auto
  precision: auto
  text_cache_gb: 20
  threads: 1
seed: 0
split:
  test_share: 0.2
  validation_share: 0.1
train_mapper:
  flow:
    batch: 256
    blocks: 4
    condition_dropout: 0.15
    guidance: 2.0
    learning_rate: 0.002
    sentence_dropout: 0.5
    steps: 8
    total_kimg: 2500
    width: 384
  paper:
    alpha: 0.1
    batch: 16
    beta: 0.5
    discriminator_channels:
    - 128
    - 64
    - 32
    - 32
    gamma: 1.0
    learning_rate: 0.0005
    omega_a: 1.0
    omega_b: 1.0
    total_kimg: 16
    width: 512
train_text:
  attribute_weight: 1.0
  batch: 64
  checkpoint: null
  contrastive_weight: 0.2
  encoder:
    dropout: 0.15
    hidden: 128
    layers: 2
    pool: 4
    prototypes: 4
    width: 256
    window: 2
  free_form_share: 0.12
  learning_rate: 0.005
  pair_weight: 0.5
  token_dropout: 0.03
  total_kimg: 240
