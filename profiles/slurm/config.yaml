# snakemake --workflow-profile slurm
# The nodes must share this folder, .venv included.
executor: slurm
jobs: 100
default-resources:
  mem_mb: 1000
  runtime: 60 # minutes
  # slurm_partition: name
  # slurm_account: name
# slurm-status-command: squeue # if the cluster keeps no accounts
slurm-init-seconds-before-status-checks: 10
latency-wait: 30
scheduler: greedy
rerun-incomplete: true
show-failed-logs: true
