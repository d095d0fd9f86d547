# Stack after a config to log to Weights & Biases as well as to metrics.csv.
trainer:
  logger+:
    - class_path: lightning.pytorch.loggers.WandbLogger
      init_args:
        project: anympe
        save_dir: ${run_dir}
