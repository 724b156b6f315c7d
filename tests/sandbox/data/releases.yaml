# gcc: the default comes first.
# debian: the suite that its hosts really run.
# kernels: by flavour, oldest first, each with the gcc that built it. A host starts on first_kernel.
# drivers: Ubuntu's live branches. transitional: ended branches, each with its version and its successor.
# earlier_drivers: the live branches while an older ABI was the newest. Its signed modules are still tied to
#   those releases, whether or not the archive has them. An ABI that is not listed has today's.
# esm_drivers: what Ubuntu Pro adds.
"16.04":
  point: 16.04.7
  codename: Xenial Xerus
  debian: bookworm
  glibc: "2.23"
  dkms: 2.2.0.3
  gcc: [5.4.0, 4.8.5, 4.9.3]
  kernels:
    generic: {gcc: 5.4.0, versions: [4.4.0-186, 4.4.0-210]}
  first_kernel: 4.4.0-186
  drivers: {"384": "384.130"}
"18.04":
  point: 18.04.6
  codename: Bionic Beaver
  debian: bookworm
  glibc: "2.27"
  dkms: "2.3"
  gcc: [7.5.0, 4.8.5, 5.5.0, 6.5.0, 8.4.0]
  kernels:
    generic: {gcc: 7.5.0, versions: [4.15.0-212, 4.15.0-213]}
  first_kernel: 4.15.0-212
  drivers: {"470": 470.182.03, 470-server: 470.182.03, "525": 525.105.17, 525-server: 525.105.17}
"20.04":
  point: 20.04.6
  codename: Focal Fossa
  debian: bookworm
  glibc: "2.31"
  dkms: 2.8.1
  gcc: [9.4.0, 7.5.0, 8.4.0, 10.5.0]
  kernels:
    generic: {gcc: 9.4.0, versions: [5.4.0-208, 5.4.0-216]}
  first_kernel: 5.4.0-208
  drivers: {"470": 470.256.02, 470-server: 470.256.02, "535": 535.230.02, 535-server: 535.216.03,
            "570": 570.133.07, 570-server: 570.133.20}
  esm_drivers: {"535": 535.288.01}
"22.04":
  point: 22.04.5
  codename: Jammy Jellyfish
  debian: bookworm
  glibc: "2.35"
  dkms: 2.8.7
  gcc: [11.4.0, 9.5.0, 10.5.0, 12.3.0]
  kernels:
    generic-hwe-22.04: {gcc: 12.3.0, versions: [6.8.0-79, 6.8.0-87, 6.8.0-90]}
    generic: {gcc: 11.4.0, versions: [5.15.0-164]}
  first_kernel: 6.8.0-87
  drivers: &drivers
    {470-server: 470.256.02, "580": 580.178.04, 580-server: 580.173.02, "595": 595.91.07, 595-server: 595.71.05}
  transitional: &transitional
    "470": [470.256.02, "535"]
    "535": [535.309.01, "580"]
    535-server: [535.309.01, 580-server]
    "570": [570.211.01, "580"]
    570-server: [570.211.01, 580-server]
  earlier_drivers: &earlier_drivers
    6.8.0-79: {470-server: 470.256.02, "535": 535.288.01, 535-server: 535.288.01, "570": 570.172.08,
               570-server: 570.172.08}
    6.8.0-87: {470-server: 470.256.02, "580": 580.178.04, 580-server: 580.126.20, "595": 595.58.03,
               595-server: 595.58.03}
"24.04":
  point: 24.04.3
  codename: Noble Numbat
  debian: bookworm
  glibc: "2.39"
  dkms: 3.0.11
  gcc: [13.3.0, 9.5.0, 10.5.0, 11.5.0, 12.4.0, 14.2.0]
  kernels:
    generic: {gcc: 13.3.0, versions: [6.8.0-79, 6.8.0-87, 6.8.0-90]}
  first_kernel: 6.8.0-87
  drivers: *drivers
  transitional: *transitional
  earlier_drivers: *earlier_drivers
"26.04":
  point: 26.04.1
  codename: Resolute Raccoon
  debian: trixie
  glibc: "2.43"
  dkms: 3.2.2
  gcc: [15.2.0, 11.5.0, 12.5.0, 13.4.0, 14.3.0]
  kernels:
    generic: {gcc: 15.2.0, versions: [7.0.0-28, 7.0.0-31]}
  first_kernel: 7.0.0-28
  drivers: {"580": 580.178.04, 580-server: 580.173.02, "595": 595.91.07, 595-server: 595.71.05}
  transitional:
    "590": [590.48.01, "595"]
