# The tools that halx is compared with. None is a dependency of halx.
channels:
  - conda-forge
dependencies:
  - python=3.14  # the peers' jobs import halx
  - pip
  - cxx-compiler  # for PARC's hnswlib, which has no binary for this Python on PyPI or conda-forge
  - pip:
      - flowsom==0.2.2
      - hdbscan==0.8.44
      - hnswlib==0.8.0
      - parc==0.40
      - phenograph==1.5.7
      - psutil==7.2.2
      - igraph==1.0.0
      - leidenalg==0.12.0
      - numba==0.68.1
      - numpy==2.5.5
      - scikit-learn==1.10.0
      - scipy==1.18.1
