# --files names a folder with networks/ and queries/NAME.qrNN.csv.
version: 1
title: auto against toulbar2
models:
  Grids_17:
    file: ${files}/networks/Grids_17.uai
    queries: ${files}/queries/Grids_17.qr{percent}.csv
  Segmentation_14:
    file: ${files}/networks/Segmentation_14.uai
    queries: ${files}/queries/Segmentation_14.qr{percent}.csv
  grid40x40.f10.wrap:
    file: ${files}/networks/grid40x40.f10.wrap.uai
    queries: ${files}/queries/grid40x40.f10.wrap.qr{percent}.csv
  water:
    file: ${files}/networks/water.uai
    queries: ${files}/queries/water.qr{percent}.csv
  Promedas_70:
    file: ${files}/networks/Promedas_70.uai
    queries: ${files}/queries/Promedas_70.qr{percent}.csv
query_ratios: [0.7]
seeds: [0, 1, 2]
methods:
  auto: {method: auto}
  toulbar2: {method: toulbar2, time_limit: 10}
baseline: toulbar2
