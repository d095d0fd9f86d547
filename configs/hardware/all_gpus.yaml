# Stack after a40.yaml to use every GPU of the machine.
trainer:
  devices: -1
