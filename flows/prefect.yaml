# t2f's deployments. `t2f deploy` creates their pools and registers them; see docs/operating.md.
name: t2f
pull: []  # each run checks out its own commit, in its worker's clone

# What each job requests in a Kubernetes or Docker pool. A stage gets its pool's entry, overridden by those of its
# study (`table2`), its name (`train_mapper`, `table2/damsm`) and its variant (`train_mapper@flow`). t2f reads this key.
resources:
  parent: {cpus: 0.5, memory_gib: 2, disk_gib: 40}
  cpu: {cpus: 2, memory_gib: 6, disk_gib: 40}
  gpu: {cpus: 4, memory_gib: 16, gpus: 1, disk_gib: 60}
  code: {cpus: 0.5, memory_gib: 2, disk_gib: 5}
  split: {cpus: 1, memory_gib: 3}
  generator: {memory_gib: 32}

definitions:
  job: &job {command: t2f job, stream_output: false}
  # A parent run has a separate queue, so that it does not occupy a stage's slot while it waits.
  parent: &parent
    entrypoint: t2f_flows.remote.parent_flow.run_pipeline
    work_pool: {name: cpu, work_queue_name: t2f-runs, job_variables: *job}

deployments:
  - <<: *parent
    name: pipeline
    description: Bring the pipeline up to date, and push dvc.lock.
    schedules:
      - {slug: nightly, cron: "0 2 * * *", timezone: UTC}

  - <<: *parent
    name: table1
    description: Table 1 and Figure 3, the text encoder against its baselines.
    parameters: {targets: [table1]}

  - <<: *parent
    name: table2
    description: Table 2, the comparison GANs.
    parameters: {targets: [table2]}

  - <<: *parent
    name: table3
    description: Table 3, the ablations.
    parameters: {targets: [table3]}

  - <<: *parent
    name: table4
    description: Table 4, the realism study.
    parameters: {targets: [table4]}

  - <<: *parent
    name: figure4
    description: Figure 4, the text encoder's sweeps.
    parameters: {targets: [figure4]}

  # A parent run starts the deployment that a stage's `meta.pool` names.
  - name: cpu
    entrypoint: t2f_flows.remote.stage_flow.run_stage
    work_pool: {name: cpu, work_queue_name: t2f-stages, job_variables: *job}

  - name: gpu
    entrypoint: t2f_flows.remote.stage_flow.run_stage
    work_pool: {name: gpu, work_queue_name: t2f-stages, job_variables: *job}
