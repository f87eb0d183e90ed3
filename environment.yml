# From this folder: conda env create -f environment.yml, activate it, then snakemake --cores 8
name: reachset
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  # The versions that `make` installs, so that both ways give the same numbers.
  - pip:
      - -r requirements.lock
      - -e .
