# The keys and values that the other three files leave out.
results: results/loans
seed: 1
only: [loans]
models: [xgb_trees]
tune: true
generator: mip
solver: gurobi
dice_backend: dice-ml
budget: 1000
shard_rows: 50
threads: 2
datasets:
  loans:
    file: data/raw/loans.csv
    label: outcome
    favorable: repaid
    leave_out: [id, region]
    groups: [region, "age:25,40,60"]
    encoding: cp1252
    decimal: ","
    actions: data/action_sets/loans.yaml
