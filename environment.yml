# From a checkout: conda env create -f environment.yml && conda activate waitkit && waitkit lab
name: waitkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.11
  - cloudpickle>=3
  - ipywidgets>=8.1
  - jinja2>=3.1.5
  - jupyterlab>=4.4
  - loky>=3.5
  - matplotlib-base>=3.9
  - msgpack-python>=1
  - numpy>=1.26
  - pandas>=2.2.1
  - pyelftools>=0.31
  - pygraphviz>=2
  - python-graphviz>=0.20
  - pyyaml>=6
  - scipy>=1.13
  - tqdm>=4.66
  - pip
  - pip:
      - --editable .
