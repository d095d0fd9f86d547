# --files names a folder with networks/ and circuits/.
version: 1
title: The whole solve command on many easy queries
speed:
  commands:
    Grids_18: {file: "${files}/networks/Grids_18.uai", queries: 16384}
    plants: {file: "${files}/circuits/plants.spn.json", queries: 1000000}
