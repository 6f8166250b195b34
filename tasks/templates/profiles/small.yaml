# The small profile: real data on a CPU or one GPU.
# Every key is described in docs/parameters.md. Budgets are in thousands of examples seen.
profile: small
runtime:
  threads: null
data:
  resolution: 128
  main: faces
  sources:
    synthetic: !delete
    faces: {path: data/faces, captions: both}
caption:
  english_share: 0.08
  free_form: true  # add the packaged model-written descriptions
labeller:
  total_kimg: 32
  batch: 64
train_text:
  checkpoint: null
  total_kimg: 300
  batch: 64
  learning_rate: 0.005
  free_form_share: 0.32
generator:
  checkpoint: starter  # `starter`, a file, or null to train from scratch
  architecture:
    channels: [256, 192, 96, 48, 16, 16]
  training:
    discriminator_channels: [192, 128, 64, 32, 16]
pair_latents:
  samples: 20000
  per_caption: 6
train_mapper:
  paper:
    total_kimg: 16
  flow:
    total_kimg: 2500
    width: 384
    blocks: 4
judges:
  training_photos: 15000
  validation_photos: 1000
  test_photos: 2000
evaluate:
  variety_faces: 16
  faces_per_prompt: 4
realism:
  sizes: [5000, 10000, 15000, 20000, 25000, 30000, 35000, 40000]
  key_point_samples: 16000
