# The demo profile: the whole graph in minutes, on synthetic faces that a small packaged generator draws.
# Every key is described in docs/parameters.md. Budgets are in thousands of examples seen.
profile: demo
seed: 0

runtime:
  device: auto  # cuda, mps or cpu
  precision: auto  # bf16 where the hardware has it, else fp32
  threads: 1  # per stage; null takes every core
  text_cache_gb: 20

data:
  resolution: 64
  drawn_faces: 1200  # the size of a source whose path is `starter`
  main: synthetic  # the source to evaluate on
  sources:  # see docs/data.md
    synthetic: {path: starter, captions: grammar}

models:  # each is a hub name or a local path
  text_backbone:
    model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    layers: [3, -1]
  image_encoder: timm/resnet18.a1_in1k
  labeller: timm/resnet18.a1_in1k
  fid: timm/inception_v3.tv_in1k
  judge: facebook/dinov2-small
  face_embedder: facebook/dinov2-small
  concepts: null  # {model: google/siglip2-base-patch16-224} labels the photos with concepts

split:
  test_share: 0.2
  validation_share: 0.1  # of the training side

caption:
  per_photo: 3
  english_share: 0.0
  free_form: false  # whether to add the packaged model-written descriptions, which the starter's encoder has learnt

labeller:
  total_kimg: 5
  batch: 32
  learning_rate: 0.002

train_text:
  checkpoint: starter  # `starter` or a text.safetensors to fine-tune, or null to train from scratch
  total_kimg: 3
  batch: 32
  learning_rate: 0.0005
  encoder:
    width: 256
    pool: 4
    prototypes: 4
    window: 2
    hidden: 128
    layers: 2
    dropout: 0.15
  token_dropout: 0.03
  free_form_share: 0.22
  pair_weight: 0.5
  contrastive_weight: 0.2
  attribute_weight: 1.0
  tagger: null  # a budget trains a new phrase tagger

generator:
  checkpoint: demo  # `demo`, `starter`, a file, or null to train from scratch
  architecture:  # for training from scratch, and for the blocks that a checkpoint grows
    version: 2
    channels: [256, 192, 96, 48, 16]  # from 4 px up
    z_dim: 128
    hidden_dim: 128
    w_dim: 128
    mapping_layers: 2
    noise: false
    upsample: bilinear
    first_rgb_px: 16
  training:
    total_kimg: 0  # 0 takes the checkpoint as it is; raising it continues a run
    batch: 16
    learning_rate: 0.004
    decay_from_kimg: 40
    discriminator_channels: [192, 128, 64, 32]
    r1_weight: 0.15
    r1_interval: 8
    average_half_life_kimg: 12
    augment_target: 0.6
    feature_weight: 5.0
    warm_up_kimg: 0
    rare_share: 0.11
    rare_attributes: [Eyeglasses, Wearing_Hat, Bald, Gray_Hair, Mustache]

pair_latents:
  samples: 3000
  per_caption: 4
  label_weight: 2.0
  photo_weight: 12.0
  photo_weight_without_labels: 80.0
  margin: 2.5
  realism_weight: 0.6
  truncation: 0.1
  free_weight: 0.4
  free_attributes: [Male, Young, Eyeglasses, Wearing_Hat, Dark_Tone]

train_mapper:
  paper:
    total_kimg: 1.5
    batch: 16
    learning_rate: 0.0005
    width: 512
    discriminator_channels: [128, 64, 32, 32]
    alpha: 0.1
    beta: 0.5
    gamma: 1.0
    omega_a: 1.0
    omega_b: 1.0
  flow:
    total_kimg: 500
    batch: 256
    learning_rate: 0.002
    width: 256
    blocks: 2
    condition_dropout: 0.1
    sentence_dropout: 0.5
    steps: 4
    guidance: 2.0
    guidance_cap: 0.05
    spread: 0.3
    kept_attributes: [Male]

judges:
  training_photos: 500
  validation_photos: 64
  test_photos: 100
  probe: null  # another run's artifacts/judges/probe.safetensors, for data without labels

evaluate:
  variety_faces: 4
  faces_per_prompt: 1
  test_prompts: null  # a file of your own in place of the packaged free-form prompts
  examples:
    - 戴眼镜的中年男人
    - 金色长发的年轻女孩，笑得很开心
    - 留着络腮胡的黑发小伙子，表情严肃
    - 头发花白的老爷爷，面带微笑
    - 齐刘海的黑发姑娘，涂着口红
    - 光头大叔，没有戴眼镜

realism:
  sizes: [50, 100]
  reference: test
  key_point_samples: 400  # generated faces that teach a mapper the five key points; 0 draws without them

gate:  # a candidate must beat the champion on one measure, and stay within these on both
  max_fid_ratio: 1.1
  min_text_gain: -0.01
