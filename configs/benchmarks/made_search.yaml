# --files names a folder with mades/. Run it on one thread a process: --processes 2 on two cores.
version: 1
title: Time to a gap on MADEs, with and without a student
models:
  dna: {file: "${files}/mades/dna.safetensors", test: dna}
  WW: {file: "${files}/mades/WW.safetensors"}
query_ratios: [0.5, 0.7, 0.9]
queries: 192
student_per_ratio: false
students:
  untrained: {train: false}
  brief: {settings: {data: {samples: 16384}, trainer: {max_epochs: 1}}}
  default: {}
  long:
    settings:
      data: {samples: 131072}
      lr_scheduler: {class_path: CosineAnnealingLR, init_args: {T_max: 3}}
      trainer: {max_epochs: 3, max_time: null}
methods:
  beam:
    method: beam
    sweep:
      student: &students [null, untrained, brief, default, long]
      beam_width: [1, 2, 4, 8, 16, 32, 64, 256]
      beam_polish: [0, 32]
  wide beam: {method: beam, sweep: {beam_width: [1024]}}
  auto: {sweep: {student: *students, time_limit: [0.002, 0.005, 0.015, 0.04]}}
  default auto: {sweep: {student: [null, default]}}
  long auto: {sweep: {student: [null, long], time_limit: [0.25]}}
  one pass: {method: single_pass, sweep: {student: [untrained, default]}}
  ITSELF: {method: itself, sweep: {student: [untrained, default]}}
gaps: [0.02, 0.01, 0.005, 0.002]
