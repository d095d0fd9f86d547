version: 1
title: The families of learn
likelihoods:
  datasets: [nltcs, plants, baudio, dna]
  families: [circuit, spn, mcn, made]
