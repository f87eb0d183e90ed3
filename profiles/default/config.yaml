# Snakemake applies this profile by itself. Options on the command line take precedence.
# Whatever --cores says, the running jobs' declared memory stays under this cap.
resources:
  mem_mb: 3400
default-resources:
  mem_mb: 550
# A `run:` only starts its script, and needs no second Snakemake for that.
force-use-threads: true
scheduler: greedy
rerun-incomplete: true
show-failed-logs: true
