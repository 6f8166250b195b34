# `t2f run table3`, or `dvc repro studies/table3/dvc.yaml`, runs these stages and the pipeline's that they need.
stages:
  text:
    foreach: [mean, cdwe, bilstm, cdwe_bilstm]
    do:
      desc: Train a text encoder with or without CDWE and the BiLSTM.
      wdir: ../..
      cmd: t2f stage table3/text@${item}
      meta: {pool: gpu}
      deps:
        - artifacts/code/table3.txt
        - artifacts/code/files-text_backbone.txt
        - artifacts/split
        - artifacts/caption
        - artifacts/encode_text
        - artifacts/encode_images
        - artifacts/judges
      params:
        - seed
        - runtime.device
        - runtime.precision
        - runtime.threads
        - train_text
        - models.text_backbone
        - studies/table3/params.yaml: [table3.text_kimg]
      outs:
        - artifacts/studies/table3/text-${item}

  generator:
    desc: Train a StyleGAN from scratch, within the budget.
    wdir: ../..
    cmd: t2f stage table3/generator
    meta: {pool: gpu}
    deps:
      - artifacts/code/table3.txt
      - artifacts/code/generator.txt
      - artifacts/code/files-concepts.txt
      - artifacts/code/files-labeller.txt
      - artifacts/ingest/photos.parquet
      - artifacts/ingest/labels.parquet
      - artifacts/split
      - artifacts/concepts
    params:
      - seed
      - runtime.device
      - runtime.precision
      - runtime.threads
      - models.labeller
      - generator.architecture
      - generator.training
      - data.resolution
      - models.concepts
      - studies/table3/params.yaml: [table3.total_kimg]
    outs:
      - artifacts/studies/table3/generator

  gan:
    foreach: [mean, cdwe, bilstm, cdwe_bilstm]
    do:
      desc: Train and score a plain conditional GAN on one encoder's vectors.
      wdir: ../..
      cmd: t2f stage table3/row@${item}-gan
      meta: {pool: gpu}
      deps:
        - artifacts/code/table3.txt
        - artifacts/code/files-fid.txt
        - artifacts/code/files-judge.txt
        - artifacts/code/files-face_embedder.txt
        - artifacts/ingest/photos.parquet
        - artifacts/split
        - artifacts/caption
        - artifacts/judges
        - artifacts/studies/table3/text-${item}
      params:
        - seed
        - runtime.device
        - runtime.precision
        - runtime.threads
        - data.resolution
        - models.fid
        - models.judge
        - models.face_embedder
        - judges
        - train_text
        - studies/table3/params.yaml: [table3.total_kimg, table3.side, table3.photos, table3.gan]
      outs:
        - artifacts/studies/table3/rows/${item}-gan

  stylegan:
    foreach: [mean, cdwe, bilstm, cdwe_bilstm]
    do:
      desc: Train and score the paper's mapper on one encoder's vectors.
      wdir: ../..
      cmd: t2f stage table3/row@${item}-stylegan
      meta: {pool: gpu}
      deps:
        - artifacts/code/table3.txt
        - artifacts/code/files-fid.txt
        - artifacts/code/files-judge.txt
        - artifacts/code/files-face_embedder.txt
        - artifacts/ingest/photos.parquet
        - artifacts/split
        - artifacts/caption
        - artifacts/judges
        - artifacts/studies/table3/text-${item}
        - artifacts/studies/table3/generator
      params:
        - seed
        - runtime.device
        - runtime.precision
        - runtime.threads
        - train_mapper.paper
        - data.resolution
        - models.fid
        - models.judge
        - models.face_embedder
        - judges
        - train_text
        - studies/table3/params.yaml: [table3.total_kimg, table3.side, table3.photos]
      outs:
        - artifacts/studies/table3/rows/${item}-stylegan

  table:
    desc: Write the table, and a sheet of all its systems on the same captions.
    wdir: ../..
    cmd: t2f stage table3/table
    meta: {pool: cpu}
    deps:
      - artifacts/code/table3.txt
      - artifacts/ingest/photos.parquet
      - artifacts/split
      - artifacts/judges
      - artifacts/studies/table3/rows
    params:
      - seed
      - runtime.device
      - runtime.precision
      - runtime.threads
      - data.resolution
      - models.fid
      - models.judge
      - models.face_embedder
      - judges
      - studies/table3/params.yaml: [table3.total_kimg, table3.side, table3.photos]
    outs:
      - reports/tables/table3.csv
      - reports/figures/table3.png
      - reports/figures/table3.txt
