# Stack after a40.yaml, and start with `srun` under --ntasks-per-node equal to the GPUs of a node.
trainer:
  devices: ${oc.decode:${oc.env:SLURM_NTASKS_PER_NODE}}
  num_nodes: ${oc.decode:${oc.env:SLURM_NNODES}}
