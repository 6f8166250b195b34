# Figure 4. Budgets are in thousands of examples seen.
figure4:
  datasets: [face2text, coco]  # a list of sources; null takes every source that has pairs
  pairs:
    images: 5000  # maximum per data set; labelled pairs (MSRP) are all used
    captions_per_image: 3  # maximum; every two of them are a positive pair
    scored_pairs: 3000  # maximum in a caption set's validation split, and in its test split
    width: 64  # principal components kept of the backbone's token features
    max_tokens: 48  # longer texts are truncated
  training:
    total_kimg: 16  # labelled pairs per fit
    batch: 64
    learning_rate: 0.01  # while another setting is swept
    seeds: [0, 1, 2]
  encoder:  # CDWE-BiLSTM, while another setting is swept
    width: 64  # H
    pool: 2  # k
    prototypes: 4  # D
    window: 2  # the radius of a word's context
    hidden: 32  # LSTM units per direction
    layers: 2
    dropout: 0.4
  sweeps:  # the values to try, one setting at a time
    layers: [1, 2, 3, 4]
    window: [1, 2, 3, 4]
    learning_rate: [0.001, 0.003, 0.01, 0.03]
    dropout: [0.0, 0.2, 0.4, 0.6]
