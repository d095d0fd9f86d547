# Every part of the report in about a minute, with no outside data.
version: 1
title: Smoke test
models:
  digits: {file: digits}
  grid: {grid: 8}
query_ratios: [0.5, 0.9]
queries: 32
student_per_ratio: false
students:
  GUIDE:
    settings: &small
      data: {samples: 1024, batch_size: 128}
      student: {hidden: [64], feature_rounds: 0, output_rounds: 0}
      trainer: {max_epochs: 3}
  SSMP:
    settings: {<<: *small, training: {algorithm: ssmp}}
  random: {settings: *small, train: false}
methods:
  SSMP: {method: single_pass, student: SSMP}
  GUIDE: {method: single_pass, student: GUIDE}
  GUIDE + ITSELF: {method: itself, student: GUIDE}
  per query: {method: itself_per_query, student: GUIDE}
  auto: {method: auto}
baseline: GUIDE
hill_climb_seconds: 0.002
curves: {students: [random, SSMP, GUIDE], layers: [1], steps: 30}
