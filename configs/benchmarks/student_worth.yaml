# --files names a folder with networks/ and queries/NAME.qrNN.csv.
version: 1
title: auto with and without a trained student
models:
  Grids_17:
    file: ${files}/networks/Grids_17.uai
    queries: ${files}/queries/Grids_17.qr{percent}.csv
  grid40x40.f10.wrap:
    file: ${files}/networks/grid40x40.f10.wrap.uai
    queries: ${files}/queries/grid40x40.f10.wrap.qr{percent}.csv
query_ratios: [0.9]
students:
  default: {config: configs/guide.yaml}
methods:
  alone 1 ms: {series: alone, time_limit: 0.001}
  student 1 ms: {series: with student, time_limit: 0.001, student: default, start: single_pass}
  alone 2 ms: {series: alone, time_limit: 0.002}
  student 2 ms: {series: with student, time_limit: 0.002, student: default, start: single_pass}
  alone 4 ms: {series: alone, time_limit: 0.004}
  student 4 ms: {series: with student, time_limit: 0.004, student: default, start: single_pass}
  alone 8 ms: {series: alone, time_limit: 0.008}
  student 8 ms: {series: with student, time_limit: 0.008, student: default, start: single_pass}
  alone 16 ms: {series: alone, time_limit: 0.016}
  student 16 ms: {series: with student, time_limit: 0.016, student: default, start: single_pass}
  alone 32 ms: {series: alone, time_limit: 0.032}
  student 32 ms: {series: with student, time_limit: 0.032, student: default, start: single_pass}
  alone 64 ms: {series: alone, time_limit: 0.064}
  student 64 ms: {series: with student, time_limit: 0.064, student: default, start: single_pass}
  alone 500 ms: {series: alone, time_limit: 0.5}
