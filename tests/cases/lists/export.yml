name: work
channels:
  - pytorch
  - conda-forge
  - nodefaults
dependencies:
  - _openmp_mutex=4.5=2_gnu
  - python=3.11.9=hb806964_0_cpython
  - pytorch::pytorch=2.4.0=py3.11_cpu_0
  - tzdata=2024a
  - pip:
      - einops==0.8.0
prefix: /opt/envs/work
