# Table 1 and Figure 3. Run it with `t2f run table1`; its sizes are in params.yaml beside this file.
stages:
  pairs:
    desc: Build each data set's pairs, and the input features that all systems share.
    cmd: t2f stage table1/pairs
    wdir: ../..
    meta: {pool: gpu}
    deps:
      - artifacts/code/table1.txt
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
      - studies/table1/params.yaml: [table1.datasets, table1.pairs]
    outs: [artifacts/studies/table1/pairs]

  floors:
    desc: Score the constant classifier and the frozen backbone's cosine similarity.
    cmd: t2f stage table1/floors
    wdir: ../..
    meta: {pool: cpu}
    deps: [artifacts/code/table1.txt, artifacts/studies/table1/pairs]
    params:
      - seed
      - studies/table1/params.yaml: [table1.training]
    outs: [artifacts/studies/table1/floors]

  baseline:
    foreach: [PAIR_BASELINES]
    do:
      desc: Tune, train and score one baseline on every data set.
      cmd: t2f stage table1/baseline@${item}
      wdir: ../..
      meta: {pool: gpu}
      deps: [artifacts/code/table1.txt, artifacts/studies/table1/pairs]
      params:
        - seed
        - runtime.device
        - runtime.threads
        - studies/table1/params.yaml: [table1.training, table1.baselines]
      outs:
        - artifacts/studies/table1/baseline/${item}

  encoder:
    desc: Tune, train and score CDWE-BiLSTM on every data set.
    cmd: t2f stage table1/encoder
    wdir: ../..
    meta: {pool: gpu}
    deps: [artifacts/code/table1.txt, artifacts/studies/table1/pairs]
    params:
      - seed
      - runtime.device
      - runtime.threads
      - studies/table1/params.yaml: [table1.training, table1.encoder]
    outs: [artifacts/studies/table1/encoder]

  curves:
    desc: Train CDWE-BiLSTM for many epochs on one data set, scoring it after each.
    cmd: t2f stage table1/curves
    wdir: ../..
    meta: {pool: gpu}
    deps: [artifacts/code/table1.txt, artifacts/studies/table1/pairs]
    params:
      - seed
      - runtime.device
      - runtime.threads
      - data.main
      - studies/table1/params.yaml: [table1.training.batch, table1.encoder, table1.curves]
    outs: [artifacts/studies/table1/curves.json]

  collect:
    desc: Write Table 1, and plot Figure 3.
    cmd: t2f stage table1/collect
    wdir: ../..
    meta: {pool: cpu}
    deps:
      - artifacts/code/table1.txt
      - artifacts/studies/table1/floors
      - artifacts/studies/table1/baseline
      - artifacts/studies/table1/encoder
      - artifacts/studies/table1/curves.json
    outs: [reports/tables/table1.csv, reports/figures/figure3.png]
