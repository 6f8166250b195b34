# The pipeline, which `dvc repro` and `t2f run` both follow. `meta` is described in docs/pipeline.md.
# artifacts/code/STAGE.txt lists the code that a stage imports; files-SLOT.txt, the local files of a model slot.
stages:
  link:
    desc: Link the installed code and local model files into the workspace, where DVC can hash them.
    cmd: t2f stage link
    meta: {pool: cpu}
    params: [data.sources, models, generator, train_text.checkpoint, judges.probe, evaluate.test_prompts]
    outs:
      - .t2f/installed/anchor: {cache: false}

  code:
    desc: Digest the code that each stage imports.
    cmd: t2f stage code
    meta: {pool: cpu}
    deps: [.t2f/installed/anchor, .t2f/installed/t2f_core, .t2f/installed/t2f_tasks, .t2f/installed/files]
    params: [train_mapper]
    outs: [artifacts/code]

  ingest:
    desc: Read each data set as its publisher ships it, into Parquet.
    cmd: t2f stage ingest
    meta: {pool: cpu}
    deps: [artifacts/code/ingest.txt, artifacts/code/files-drawn.txt, data]
    params: [seed, data]
    outs:
      - artifacts/ingest/photos.parquet
      - artifacts/ingest/labels.parquet
      - artifacts/ingest/landmarks.parquet
      - artifacts/ingest/captions.parquet
      - artifacts/ingest/counts.json
      - artifacts/ingest/findings.parquet

  split:
    desc: Split the photos 8:2 by person, and take a validation split from the training photos.
    cmd: t2f stage split
    meta: {pool: cpu}
    deps: [artifacts/code/split.txt, artifacts/ingest/photos.parquet]
    params: [seed, data.main, split]
    outs: [artifacts/split]

  concepts:
    desc: Label the photos with the concepts, zero-shot.
    cmd: t2f stage concepts
    meta: {pool: gpu}
    deps:
      - artifacts/code/concepts.txt
      - artifacts/code/files-concepts.txt
      - artifacts/code/files-concept_file.txt
      - artifacts/ingest/photos.parquet
      - artifacts/ingest/labels.parquet
      - artifacts/split
    params: [runtime.device, runtime.precision, runtime.threads, models.concepts]
    outs: [artifacts/concepts]

  caption:
    desc: Write captions from attribute labels, and join all captions to the split.
    cmd: t2f stage caption
    meta: {pool: cpu}
    deps: [artifacts/code/caption.txt, artifacts/split, artifacts/ingest/labels.parquet, artifacts/ingest/captions.parquet]
    params: [seed, data.main, data.sources, split, caption]
    outs: [artifacts/caption]

  encode_text:
    desc: Cache the frozen backbone's features of each distinct caption.
    cmd: t2f stage encode_text
    meta: {pool: gpu}
    deps: [artifacts/code/encode_text.txt, artifacts/code/files-text_backbone.txt, artifacts/caption]
    params: [runtime.device, runtime.precision, runtime.threads, models.text_backbone]
    outs: [artifacts/encode_text]

  encode_images:
    desc: Encode the training photos, and train the labeller where there are labels.
    cmd: t2f stage encode_images
    meta: {pool: gpu}
    deps:
      - artifacts/code/encode_images.txt
      - artifacts/code/files-image_encoder.txt
      - artifacts/code/files-labeller.txt
      - artifacts/ingest/photos.parquet
      - artifacts/ingest/labels.parquet
      - artifacts/split
    params: [seed, runtime.device, runtime.precision, runtime.threads, models.image_encoder, models.labeller, labeller]
    outs: [artifacts/encode_images, artifacts/logs/encode_images.json]

  train_text:
    desc: Train CDWE-BiLSTM.
    cmd: t2f stage train_text
    meta: {pool: gpu}
    deps:
      - artifacts/code/train_text.txt
      - artifacts/code/files-text.txt
      - artifacts/code/files-text_backbone.txt
      - artifacts/ingest/photos.parquet
      - artifacts/split
      - artifacts/caption
      - artifacts/encode_text
      - artifacts/encode_images
    params: [seed, runtime.device, runtime.precision, runtime.threads, train_text, data.main, models.text_backbone]
    outs: [artifacts/train_text, artifacts/logs/train_text.json]

  generator:
    desc: Import a StyleGAN, or train one. It is frozen afterwards.
    cmd: t2f stage generator
    meta: {pool: gpu, splittable: true}
    deps:
      - artifacts/code/generator.txt
      - artifacts/code/files-generator.txt
      - artifacts/code/files-labeller.txt
      - artifacts/code/files-concepts.txt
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
      - generator
      - data.resolution
      - models.concepts
    outs: [artifacts/generator, artifacts/logs/generator.json]

  pair_latents:
    desc: Pair each training caption with generator latents.
    cmd: t2f stage pair_latents
    meta: {pool: gpu}
    deps:
      - artifacts/code/pair_latents.txt
      - artifacts/code/files-text_backbone.txt
      - artifacts/code/files-image_encoder.txt
      - artifacts/code/files-labeller.txt
      - artifacts/ingest/photos.parquet
      - artifacts/split
      - artifacts/caption
      - artifacts/encode_text
      - artifacts/encode_images
      - artifacts/generator
    params:
      - seed
      - runtime.device
      - runtime.precision
      - runtime.threads
      - pair_latents
      - data.resolution
      - models.text_backbone
      - models.image_encoder
      - models.labeller
    outs: [artifacts/pair_latents]

  train_mapper:
    foreach:
      paper: {pairs: artifacts/caption/all.parquet}
      flow: {pairs: artifacts/pair_latents}
    do:
      desc: Train a mapper from sentence vectors into the frozen generator.
      cmd: t2f stage train_mapper@${key}
      meta: {pool: gpu, splittable: true, per_mapper: true}
      deps:
        - artifacts/code/train_mapper@${key}.txt
        - artifacts/code/files-text_backbone.txt
        - artifacts/ingest/photos.parquet
        - artifacts/split
        - artifacts/caption
        - artifacts/encode_text
        - artifacts/train_text
        - artifacts/generator
        - ${item.pairs}
      params: [seed, runtime.device, runtime.precision, runtime.threads, "train_mapper.${key}", models.text_backbone]
      outs: ["artifacts/train_mapper/${key}", "artifacts/logs/train_mapper@${key}.json"]

  judges:
    desc: Fit the attribute probe and the text-image scorer, and extract the reference photos' features.
    cmd: t2f stage judges
    meta: {pool: gpu}
    deps:
      - artifacts/code/judges.txt
      - artifacts/code/files-fid.txt
      - artifacts/code/files-judge.txt
      - artifacts/code/files-face_embedder.txt
      - artifacts/code/files-probe.txt
      - artifacts/ingest/photos.parquet
      - artifacts/ingest/labels.parquet
      - artifacts/split
      - artifacts/caption
    params:
      - seed
      - runtime.device
      - runtime.precision
      - runtime.threads
      - models.fid
      - models.judge
      - models.face_embedder
      - judges
      - data.main
      - data.resolution
    outs: [artifacts/judges]

  evaluate_generator:
    desc: Score the generator's random faces, in all and by concept.
    cmd: t2f stage evaluate_generator
    meta: {pool: gpu}
    deps:
      - artifacts/code/evaluate_generator.txt
      - artifacts/code/files-judge.txt
      - artifacts/ingest/labels.parquet
      - artifacts/ingest/photos.parquet
      - artifacts/split
      - artifacts/concepts
      - artifacts/generator
      - artifacts/judges
    params:
      - seed
      - runtime.device
      - runtime.precision
      - runtime.threads
      - generator.training
      - data.resolution
      - models.judge
      - models.concepts
    outs: [artifacts/evaluate_generator]

  evaluate:
    foreach: [paper, flow]
    do:
      desc: Score a model on validation and on test.
      cmd: t2f stage evaluate@${item}
      meta: {pool: gpu, per_mapper: true}
      deps:
        - artifacts/code/evaluate@${item}.txt
        - artifacts/code/files-prompts.txt
        - artifacts/code/files-text_backbone.txt
        - artifacts/code/files-fid.txt
        - artifacts/code/files-judge.txt
        - artifacts/code/files-face_embedder.txt
        - artifacts/ingest/photos.parquet
        - artifacts/split
        - artifacts/judges
        - artifacts/train_mapper/${item}
      params:
        - seed
        - runtime.device
        - runtime.precision
        - runtime.threads
        - evaluate
        - judges
        - data.resolution
        - models.fid
        - models.judge
        - models.face_embedder
      outs: ["artifacts/evaluate/${item}", "artifacts/logs/evaluate@${item}.json"]

  realism:
    desc: The realism study of Table 4.
    cmd: t2f stage realism
    meta: {pool: gpu}
    deps:
      - artifacts/code/realism.txt
      - artifacts/code/files-text_backbone.txt
      - artifacts/code/files-fid.txt
      - artifacts/ingest/photos.parquet
      - artifacts/ingest/landmarks.parquet
      - artifacts/split
      - artifacts/caption
      - artifacts/pair_latents
      - artifacts/judges
      - artifacts/train_mapper/flow
    params:
      - seed
      - runtime.device
      - runtime.precision
      - runtime.threads
      - realism
      - train_mapper.flow
      - data.main
      - data.resolution
      - models.fid
      - models.judge
      - models.face_embedder
      - judges
    outs: [artifacts/realism, artifacts/logs/realism.json]

  register:
    desc: Register both models, and promote one to champion if it passes the gate.
    cmd: t2f stage register
    meta: {pool: cpu}
    deps:
      - artifacts/code/register.txt
      - artifacts/ingest/photos.parquet
      - artifacts/ingest/labels.parquet
      - artifacts/split
      - artifacts/caption
      - artifacts/judges
      - artifacts/train_mapper/paper
      - artifacts/train_mapper/flow
      - artifacts/evaluate/paper
      - artifacts/evaluate/flow
      - artifacts/logs/generator.json
    params: [gate, data.resolution, models.fid, models.judge, models.face_embedder]
    outs: [artifacts/register, artifacts/logs/register.json]

  report:
    desc: Write the metrics, the tables and the page.
    cmd: t2f stage report
    meta: {pool: cpu}
    deps:
      - artifacts/code/report.txt
      - artifacts/ingest/counts.json
      - artifacts/split
      - artifacts/caption
      - artifacts/train_text
      - artifacts/evaluate/paper
      - artifacts/evaluate/flow
      - artifacts/evaluate_generator
      - artifacts/realism
      - artifacts/register
      - artifacts/logs
    params: [profile, seed, data, models, train_mapper.flow.guidance]
    outs:
      - reports/metrics.json
      - reports/summary.json
      - reports/curves
      - reports/index.html
      - reports/tables/text.csv
      - reports/tables/mappers.csv
      - reports/tables/table4.csv

metrics: [reports/summary.json]

plots:
  - reports/curves/encode_images.csv: {x: examples_seen, y: loss, title: Labeller}
  - reports/curves/train_text.csv: {x: examples_seen, y: loss, title: Text encoder}
  - reports/curves/generator.csv: {x: examples_seen, y: [loss_g, loss_d], title: Generator, y_label: loss}
  - reports/curves/train_mapper@paper.csv: {x: examples_seen, y: loss, title: Paper mapper}
  - reports/curves/train_mapper@flow.csv: {x: examples_seen, y: loss, title: Flow mapper}
  - reports/tables/table4.csv: {x: samples, y: [fid_truth, fid_virtual]}
  - artifacts/evaluate/flow/faces/grid.png
  - artifacts/evaluate/paper/faces/grid.png
