# Stack after ../circuits.yaml: the part of it that two cores run in minutes.
only: [ad, nltcs, msnbc, kdd, plants, baudio, jester, dna]
query_ratios: [0.5, 0.9]
queries: 64
hill_climb_seconds: 0.005
curves: {layers: [1], steps: 40}
student_per_ratio: false
students:
  GUIDE:
    settings: &paper
      data: {samples: 2048, batch_size: 128}
      training: {teacher: {steps: 20}}
      itself: {steps: 100}
      trainer: {max_epochs: 20, limit_train_batches: 16}
  SSMP:
    settings: *paper
  random:
    settings: *paper
  default:
    settings:
      data: {samples: 2048, batch_size: 128}
      training: {teacher: {steps: 1}}
      trainer: {max_epochs: 1, limit_train_batches: 16}
