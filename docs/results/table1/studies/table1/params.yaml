# Table 1 and Figure 3. Budgets are in thousands of examples seen.
table1:
  datasets: null  # a list of sources; null takes every source that has pairs
  pairs:
    images: 5000  # maximum per data set; labelled pairs (MSRP) are all used
    captions_per_image: 3  # maximum; every two of them are a positive pair
    scored_pairs: 3000  # maximum in a caption set's validation split, and in its test split
    width: 64  # principal components kept of the backbone's token features
    max_tokens: 48  # longer texts are truncated
  training:  # the same for every system
    total_kimg: 16  # labelled pairs per fit
    pretraining_kimg: 4  # single texts first, for NLM-RAE, Bi-CNN-MI and BR-BiLSTM
    batch: 64
    checks: 4  # validations per fit; the weights with the lowest loss are kept
    learning_rates: [0.003, 0.01]  # tried on the first seed, chosen on validation
    seeds: [0, 1, 2]
  baselines:
    maps: 32  # filters per convolution; ARC-II's 2-D ones have half
    dimension_maps: 2  # Bi-CNN-MI's filters per dimension
    hidden: 32  # recurrent units per direction
    mlp: 128  # hidden units of ARC-I's and ARC-II's classifier
    bigram_buckets: 8192  # BR-BiLSTM's hashed bigrams; 0 turns them off
  encoder:  # CDWE-BiLSTM
    width: 64  # H
    pool: 2  # k
    prototypes: 4  # D
    window: 2  # the radius of a word's context
    hidden: 32  # LSTM units per direction
    layers: 2
    dropout: 0.4
  curves:  # Figure 3: one longer run of CDWE-BiLSTM
    dataset: null  # null takes the main source, or else the first that has pairs
    epochs: 30
    learning_rate: 0.003
