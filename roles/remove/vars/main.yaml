# These are metapackages, and the toolkits that they have brought stay.
remove_packages_that_need_a_driver:
  - cuda
  - cuda-[0-9]*
  - cuda-runtime-*
  - cuda-demo-suite-*
