# Caffe's conda packages for Linux x86_64, as of 2026-12.
# `unverified` marks a row with a figure that no source confirmed. Ranges are inclusive.
format: 1

# Sources: a 2018 index of Anaconda's `main`; conda-forge's caffe-feedstock and index. A row with no `cuda` is for the CPU.
builds:
  - {source: defaults, package: caffe-gpu, caffe: "1.0", cuda: "8.0", python: ["2.7", "3.5", "3.6"], unverified: true}
  - {source: defaults, package: caffe-gpu, caffe: "1.0", cuda: "9.0", python: ["2.7", "3.5", "3.6"], unverified: true}
  - {source: defaults, package: caffe, caffe: "1.0", python: ["2.7", "3.5", "3.6"], unverified: true}
  - {source: conda-forge, package: caffe, caffe: "1.0", python: ["3.6", "3.7", "3.8"]}
