# german alone. These keys are laid over config.yaml's.
results: results/quick
only: [german]
