"""The study of Kothari et al. (2024): the steps that the Snakemake workflow runs."""
