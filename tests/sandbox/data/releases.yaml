# gcc: the default comes first.
# kernels: by flavour, oldest first, each with the gcc that built it. A host starts on the very first.
# drivers: Ubuntu's own. transitional: ended branches, as {version: successor}.
"16.04":
  point: 16.04.7
  codename: Xenial Xerus
  glibc: "2.23"
  dkms: 2.2.0.3
  gcc: [5.4.0, 4.8.5, 4.9.3]
  kernels:
    generic: {gcc: 5.4.0, versions: [4.4.0-186, 4.4.0-210]}
  drivers: ["384.130"]
"18.04":
  point: 18.04.6
  codename: Bionic Beaver
  glibc: "2.27"
  dkms: "2.3"
  gcc: [7.5.0, 4.8.5, 5.5.0, 6.5.0, 8.4.0]
  kernels:
    generic: {gcc: 7.5.0, versions: [4.15.0-212, 4.15.0-213]}
  drivers: [470.182.03, 525.105.17]
"20.04":
  point: 20.04.6
  codename: Focal Fossa
  glibc: "2.31"
  dkms: 2.8.1
  gcc: [9.4.0, 7.5.0, 8.4.0, 10.5.0]
  kernels:
    generic: {gcc: 9.4.0, versions: [5.4.0-208, 5.4.0-216]}
  drivers: [470.256.02, 535.230.02, 570.133.07]
"22.04":
  point: 22.04.5
  codename: Jammy Jellyfish
  glibc: "2.35"
  dkms: 2.8.7
  gcc: [11.4.0, 9.5.0, 10.5.0, 12.3.0]
  kernels:
    generic-hwe-22.04: {gcc: 12.3.0, versions: [6.8.0-87, 6.8.0-90]}
    generic: {gcc: 11.4.0, versions: [5.15.0-164]}
  drivers: [470.256.02, 570.211.01, 580.178.04, 595.91.07]
  transitional: {535.309.01: 580}
"24.04":
  point: 24.04.3
  codename: Noble Numbat
  glibc: "2.39"
  dkms: 3.0.11
  gcc: [13.3.0, 9.5.0, 10.5.0, 11.5.0, 12.4.0, 14.2.0]
  kernels:
    generic: {gcc: 13.3.0, versions: [6.8.0-87, 6.8.0-90]}
  drivers: [470.256.02, 570.211.01, 580.178.04, 595.91.07]
  transitional: {535.309.01: 580}
"26.04":
  point: 26.04.1
  codename: Resolute Raccoon
  glibc: "2.43"
  dkms: 3.2.2
  gcc: [15.2.0, 11.5.0, 12.5.0, 13.4.0, 14.3.0]
  kernels:
    generic: {gcc: 15.2.0, versions: [7.0.0-28, 7.0.0-31]}
  drivers: [580.178.04, 595.91.07]
