# --files names a folder with circuits/, networks/ and queries/NAME.qrNN.csv.
version: 1
title: What training adds to the default student
models:
  plants:
    file: ${files}/circuits/plants.spn.json
    dataset: plants
    queries: ${files}/queries/plants.qr{percent}.csv
  Grids_17:
    file: ${files}/networks/Grids_17.uai
    queries: ${files}/queries/Grids_17.qr{percent}.csv
query_ratios: [0.5, 0.9]
student_per_ratio: false
students:
  untrained: {config: configs/guide.yaml, train: false}
  SSMP: {config: configs/guide.yaml, settings: {training: {algorithm: ssmp}}}
  GUIDE: {config: configs/guide.yaml}
methods:
  untrained: {method: single_pass, student: untrained}
  SSMP: {method: single_pass, student: SSMP}
  GUIDE: {method: single_pass, student: GUIDE}
  untrained + ITSELF: {method: itself, student: untrained}
  SSMP + ITSELF: {method: itself, student: SSMP}
  GUIDE + ITSELF: {method: itself, student: GUIDE}
  untrained, per query: {method: itself_per_query, student: untrained}
  SSMP, per query: {method: itself_per_query, student: SSMP}
  GUIDE, per query: {method: itself_per_query, student: GUIDE}
  auto: {method: auto, time_limit: 0.5}
baseline: untrained
