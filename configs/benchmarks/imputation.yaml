# --files names a folder with tables/NAME.csv.gz.
version: 1
title: Filling real tables, against other imputers
imputation:
  tables:
    vote: ${files}/tables/vote.csv.gz
    penguins: ${files}/tables/penguins.csv.gz
    soybean: ${files}/tables/soybean.csv.gz
    german_credit: ${files}/tables/german_credit.csv.gz
    splice: ${files}/tables/splice.csv.gz
    mushroom: ${files}/tables/mushroom.csv.gz
    adult: ${files}/tables/adult.csv.gz
  shares: [0.2, 0.5]
  holes: [random, dependent]
