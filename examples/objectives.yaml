# The kind of table that MetaGenRL's paper has. Put your meta-training run's id in the place of 1.
#   python -m experiment with algo=metagenrl
#   python -m experiment sweep examples/objectives.yaml --confirm 0
#   python -m experiment compare sweep=objectives --by algo.objective
method: grid
parameters:
  algo: {value: metagenrl}
  env: {value: arm}
  steps: {value: 6000}
  seeds: {value: 5}
  algo.objective: {values: [untrained, 1, reinforce, td3]}
