# The peers' Python. PyTorch's own wheels use MKL, which leaves half of some CPUs unused.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch=*=cpu_generic*
  - libopenblas=*=*openmp*
  - pip
  - pip:
      - h5py
      - threadpoolctl
      - torch_geometric
