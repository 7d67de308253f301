# python -m experiment sweep examples/lr.yaml with env=Acrobot-v1 seeds=2 steps=2e5 eval.every=2e4
method: bayes
run_cap: 20
metric:
  name: eval/return
  goal: maximize
early_terminate:
  type: hyperband
  min_iter: 2
parameters:
  algo.lr:
    distribution: log_uniform_values
    min: 1e-5
    max: 1e-1
  algo.gamma:
    values: [0.9, 0.99, 0.999]
