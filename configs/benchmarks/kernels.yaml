# Needs `pip install neupi==1.1.0`. --files names a folder with circuits/ and networks/.
# NeuPI takes minutes on ad. For a GPU add --speed.device cuda.
version: 1
title: Kernel speed
speed:
  kernels:
    - ${files}/circuits/plants.spn.json
    - ${files}/networks/Grids_17.uai
    - ${files}/circuits/ad.spn.json
  refinement: {ad: clt, plants: mcn}
