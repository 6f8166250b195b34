# Table 2, on the pipeline's main source. The paper's system and the flow mapper take their other settings from the
# pipeline's params.yaml. Every key is described in docs/studies.md.
table2:
  total_kimg: 100  # the photos that every system's generator learns from, in thousands
  side: test  # score on `validation` while choosing settings
  photos: 2000  # at most; the pipeline's `judges` section limits it too
  starter: true  # a row for the packaged starter; it is not run if the starter trained on any scored person

  damsm:
    total_kimg: 80
    batch: 32
    learning_rate: 0.005
    embedding: 64
    hidden: 64
    channels: [64, 48, 32]  # from 8 px up
    dropout: 0.2
    max_tokens: 64

  captioner:
    total_kimg: 48
    batch: 32
    learning_rate: 0.005
    hidden: 64

  gans:  # widths run from 4 px up
    stackgan:
      channels: [128, 64, 16, 8, 8]
      discriminator_channels: [64, 64, 32, 16]
      batch: 16
      learning_rate: 0.001
      discriminator_learning_rate: 0.001
    attngan:
      channels: [128, 64, 16, 8, 8]
      discriminator_channels: [64, 64, 32, 16]
      batch: 16
      learning_rate: 0.001
      discriminator_learning_rate: 0.001
    mirrorgan:
      channels: [128, 64, 16, 8, 8]
      discriminator_channels: [64, 64, 32, 16]
      batch: 16
      learning_rate: 0.001
      discriminator_learning_rate: 0.001
    controlgan:
      channels: [128, 64, 16, 8, 8]
      discriminator_channels: [64, 64, 32, 16]
      batch: 16
      learning_rate: 0.001
      discriminator_learning_rate: 0.001
    dfgan:
      channels: [128, 96, 48, 16, 8]
      discriminator_channels: [64, 64, 32, 16, 8]
      batch: 16
      learning_rate: 0.0005
      discriminator_learning_rate: 0.002
