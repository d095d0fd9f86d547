# Stack after ../mades.yaml: the part of it that two cores run in minutes.
only: [nltcs, dna, baudio, jester]
query_ratios: [0.5, 0.9]
queries: 16
methods: {HC: {time_limit: 0.3}, auto: {time_limit: 0.15}}
curves: {students: []}
student_per_ratio: false
students:
  GUIDE:
    settings: &paper
      data: {samples: 2048, batch_size: 128}
      training: {teacher: {steps: 10}}
      itself: {steps: 200}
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
