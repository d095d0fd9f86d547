# --files names a folder with circuits/ and queries/NAME.qrNN.csv.
version: 1
title: auto against max-product
models:
  nltcs: {file: "${files}/circuits/nltcs.spn.json", queries: "${files}/queries/nltcs.qr{percent}.csv"}
  plants: {file: "${files}/circuits/plants.spn.json", queries: "${files}/queries/plants.qr{percent}.csv"}
  baudio: {file: "${files}/circuits/baudio.spn.json", queries: "${files}/queries/baudio.qr{percent}.csv"}
  ad: {file: "${files}/circuits/ad.spn.json", queries: "${files}/queries/ad.qr{percent}.csv"}
query_ratios: [0.5, 0.9]
methods:
  auto: {method: auto}
  MAX: {method: max}
baseline: MAX
