# `t2f run table2`, or `dvc repro studies/table2/dvc.yaml`, runs these stages and the pipeline's that they need.
stages:
  damsm:
    desc: Train the text and image encoders that the baseline GANs share, and MirrorGAN's captioner.
    wdir: ../..
    cmd: t2f stage table2/damsm
    meta: {pool: gpu}
    deps:
      - artifacts/code/table2.txt
      - artifacts/ingest/photos.parquet
      - artifacts/split
      - artifacts/caption
      - artifacts/encode_images
    params:
      - seed
      - runtime.device
      - runtime.precision
      - runtime.threads
      - data.resolution
      - studies/table2/params.yaml: [table2.damsm, table2.captioner]
    outs:
      - artifacts/studies/table2/damsm

  gan:
    foreach: ${table2.gans}
    do:
      desc: Train and score one comparison GAN.
      wdir: ../..
      cmd: t2f stage table2/gan@${key}
      meta: {pool: gpu}
      deps:
        - artifacts/code/table2.txt
        - artifacts/code/files-fid.txt
        - artifacts/code/files-judge.txt
        - artifacts/code/files-face_embedder.txt
        - artifacts/ingest/photos.parquet
        - artifacts/split
        - artifacts/caption
        - artifacts/code/files-text.txt
        - artifacts/judges
        - artifacts/studies/table2/damsm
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
        - train_text.checkpoint
        - studies/table2/params.yaml: [table2.total_kimg, table2.side, table2.photos, "table2.gans.${key}"]
      outs:
        - artifacts/studies/table2/rows/${key}

  generator:
    desc: Train a StyleGAN from scratch, within the budget.
    wdir: ../..
    cmd: t2f stage table2/generator
    meta: {pool: gpu}
    deps:
      - artifacts/code/table2.txt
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
      - studies/table2/params.yaml: [table2.total_kimg]
    outs:
      - artifacts/studies/table2/generator

  mapper:
    foreach: [paper, flow]
    do:
      desc: Train one mapper into that StyleGAN, and score it.
      wdir: ../..
      cmd: t2f stage table2/mapper@${item}
      meta: {pool: gpu}
      deps:
        - artifacts/code/table2.txt
        - artifacts/code/files-fid.txt
        - artifacts/code/files-judge.txt
        - artifacts/code/files-face_embedder.txt
        - artifacts/code/files-text_backbone.txt
        - artifacts/code/files-image_encoder.txt
        - artifacts/code/files-labeller.txt
        - artifacts/ingest/photos.parquet
        - artifacts/split
        - artifacts/caption
        - artifacts/encode_images
        - artifacts/train_text
        - artifacts/code/files-text.txt
        - artifacts/judges
        - artifacts/studies/table2/generator
        - artifacts/encode_text
      params:
        - seed
        - runtime.device
        - runtime.precision
        - runtime.threads
        - pair_latents
        - train_mapper.${item}
        - data.resolution
        - models.fid
        - models.judge
        - models.face_embedder
        - judges
        - models.text_backbone
        - models.image_encoder
        - models.labeller
        - labeller
        - train_text
        - generator.architecture
        - generator.training
        - studies/table2/params.yaml: [table2.total_kimg, table2.side, table2.photos]
      outs:
        - artifacts/studies/table2/rows/${item}

  starter:
    desc: Score the packaged starter, which had a larger budget.
    wdir: ../..
    cmd: t2f stage table2/starter
    meta: {pool: gpu}
    deps:
      - .t2f/installed/t2f_core/starter
      - artifacts/code/table2.txt
      - artifacts/code/files-fid.txt
      - artifacts/code/files-judge.txt
      - artifacts/code/files-face_embedder.txt
      - artifacts/ingest/photos.parquet
      - artifacts/split
      - artifacts/caption
      - artifacts/code/files-text.txt
      - artifacts/judges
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
      - train_text.checkpoint
      - studies/table2/params.yaml: [table2.total_kimg, table2.side, table2.photos, table2.starter]
    outs:
      - artifacts/studies/table2/rows/starter

  table:
    desc: Write the table, and a sheet of all its systems on the same captions.
    wdir: ../..
    cmd: t2f stage table2/table
    meta: {pool: cpu}
    deps:
      - artifacts/code/table2.txt
      - artifacts/code/files-text.txt
      - artifacts/ingest/photos.parquet
      - artifacts/split
      - artifacts/caption
      - artifacts/judges
      - artifacts/studies/table2/rows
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
      - train_text.checkpoint
      - studies/table2/params.yaml: [table2.total_kimg, table2.side, table2.photos, table2.gans]
    outs:
      - artifacts/studies/table2/real
      - reports/tables/table2.csv
      - reports/figures/table2.png
      - reports/figures/table2.txt
