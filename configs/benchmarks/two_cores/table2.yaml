# Stack after ../table2.yaml: the part of it that two cores run in minutes.
query_ratios: [0.5, 0.9]
queries: 32
methods: {AOBB: {time_limit: 0.1}}
student_per_ratio: false
students:
  GUIDE:
    settings: &paper
      data: {samples: 2048, batch_size: 128}
      training: {teacher: {steps: 25}}
      itself: {steps: 100}
      trainer: {max_epochs: 20, limit_train_batches: 16}
  SSMP:
    settings: *paper
  random:
    settings: *paper
  default:
    settings:
      data: {samples: 1024, batch_size: 128}
      training: {teacher: {steps: 1}}
      trainer: {max_epochs: 1, limit_train_batches: 8}
