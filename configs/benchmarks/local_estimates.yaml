version: 1
title: Repairing models from noisy local estimates
local_estimates:
  datasets: [nltcs, msnbc, kdd, plants, baudio, jester, bnetflix, accidents, tretail, pumsb_star,
             dna, kosarek, msweb, book, tmovie, cwebkb, cr52, c20ng, bbc, ad]
  swept: [nltcs, kdd, plants, baudio]
  h: 0.2
  sigma: 0.1
