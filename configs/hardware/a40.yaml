# Stack after a config, for `fit` or `predict` on one A40 or a card like it. Not yet run on a GPU.
training:
  polish: itself_per_query  # stays on the GPU; `auto` gives better labels but waits for the CPU
predict_batch_size: 8192
trainer:
  accelerator: cuda
  devices: 1
  log_every_n_steps: 8
