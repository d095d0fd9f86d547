# Stack after the config of `fit`, `predict` or `benchmark` to log to Weights & Biases.
wandb:
  project: anympe
