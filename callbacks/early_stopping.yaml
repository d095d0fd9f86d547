# Stack after a config to stop once the validation score has not risen for three epochs.
trainer:
  callbacks+:
    - class_path: lightning.pytorch.callbacks.EarlyStopping
      init_args:
        monitor: val/log_score
        mode: max
        patience: 3
