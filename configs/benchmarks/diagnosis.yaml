# --files names a folder with networks/. The peers need `pip install pyagrum pgmpy`.
version: 1
title: Confidence and runners-up, against a plain solve, pyAgrum and pgmpy
speed:
  diagnosis: ["${files}/networks/alarm.bif.gz"]
  rows: 1024
