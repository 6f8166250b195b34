# The gpu profile: every network from scratch on one GPU.
# Every key is described in docs/parameters.md. Budgets are in thousands of examples seen.
profile: gpu
models:
  concepts:
    model: google/siglip2-base-patch16-224
    file: null  # your own concepts, beside the packaged ones
train_text:
  tagger: {total_kimg: 112, batch: 32, learning_rate: 0.004}
generator:
  checkpoint: null
  architecture:
    channels: [384, 384, 384, 256, 128, 64]
    hidden_dim: 512
    w_dim: 256
    mapping_layers: 4
    noise: true
  training:
    total_kimg: 4000  # raising it continues a run
    batch: 32
    learning_rate: 0.003
    decay_from_kimg: 500
    discriminator_channels: [320, 320, 320, 256, 128]
    discriminator_residual: true
    r1_weight: 0.3
    r1_interval: 16
    average_half_life_kimg: 50
    feature_weight: 0
    feature_model: concepts
    feature_from_kimg: 0
    target_shares:  # the least share of the draws; no photo is drawn over five times as often as without them
      East_Asian: 0.18
      Dark_Skin: 0.12
      Eyeglasses: 0.10
      Short_Haired_Woman: 0.09
      Wearing_Hat: 0.06
      Curly_Hair: 0.06
      Gray_Hair: 0.06
      Red_Hair: 0.04
      Bald: 0.04
      Old_Woman: 0.03
    warm_up_kimg: !delete
    rare_share: !delete
    rare_attributes: !delete
pair_latents:
  samples: 200000
