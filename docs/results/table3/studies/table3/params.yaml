# Table 3, on the pipeline's main source. The text encoders, the StyleGAN and the paper's mapper take their other
# settings from the pipeline's params.yaml. Every key is described in docs/studies.md.
table3:
  total_kimg: 100  # the photos that every row's generator learns from, in thousands
  side: test  # score on `validation` while choosing settings
  photos: 1000  # at most; the pipeline's `judges` section limits it too
  text_kimg: 32  # the captions that each of the four text encoders learns from

  gan:  # the rows without StyleGAN; widths run from 4 px up
    channels: [128, 64, 32, 16, 8]
    discriminator_channels: [64, 64, 32, 16]
    batch: 16
    learning_rate: 0.001
    discriminator_learning_rate: 0.001
