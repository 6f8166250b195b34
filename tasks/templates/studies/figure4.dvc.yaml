# Figure 4. Run it with `t2f run figure4`; its sizes are in params.yaml beside this file.
stages:
  pairs:
    desc: Build each data set's pairs, and the input features that all systems share.
    cmd: t2f stage figure4/pairs
    wdir: ../..
    meta: {pool: gpu}
    deps:
      - artifacts/code/figure4.txt
      - artifacts/code/files-text_backbone.txt
      - artifacts/ingest/captions.parquet
      - artifacts/ingest/labels.parquet
      - artifacts/ingest/photos.parquet
      - data  # for the published split of labelled pairs
    params:
      - seed
      - runtime.device
      - runtime.precision
      - runtime.threads
      - data.sources
      - split
      - models.text_backbone
      - data.main
      - studies/figure4/params.yaml: [figure4.datasets, figure4.pairs]
    outs: [artifacts/studies/figure4/pairs]

  sweep:
    desc: Train CDWE-BiLSTM at each setting, and score it on the validation pairs.
    cmd: t2f stage figure4/sweep
    wdir: ../..
    meta: {pool: gpu}
    deps: [artifacts/code/figure4.txt, artifacts/studies/figure4/pairs]
    params:
      - seed
      - runtime.device
      - runtime.threads
      - studies/figure4/params.yaml: [figure4.training, figure4.encoder, figure4.sweeps]
    outs: [artifacts/studies/figure4/sweep]

  collect:
    desc: Write the sweeps' table, and plot Figure 4.
    cmd: t2f stage figure4/collect
    wdir: ../..
    meta: {pool: cpu}
    deps: [artifacts/code/figure4.txt, artifacts/studies/figure4/sweep]
    params:
      - studies/figure4/params.yaml: [figure4.training.learning_rate, figure4.encoder]
    outs: [reports/tables/figure4.csv, reports/figures/figure4.png]
