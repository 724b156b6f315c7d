# Ubuntu releases and the driver branches that each can install, as of 2026-12.
# `unverified` marks a row with a figure that no source confirmed.
format: 1

# Sources: Ubuntu's release notes (glibc, gcc); NVIDIA's Driver Installation Guide and logs of real installs (branches).
# No repository listing was read, so the host's apt has the last word.
# `nvidia` lists the branches in NVIDIA's repository, and `distro` those in Ubuntu's that are not transitional.
# Of those, `server_only` lists the ones whose plain packages are transitional, while the `-server` ones are real.
releases:
  - {release: "16.04", glibc: "2.23", gcc: "5", keyring: "1.0-1", nvidia: ["384", "390", "396", "410", "418", "440", "450", "455", "460", "465"], distro: ["384"], unverified: true}
  - {release: "18.04", glibc: "2.27", gcc: "7", keyring: "1.1-1", nvidia: ["410", "418", "440", "450", "455", "460", "465", "470", "495", "510", "515", "520", "525", "530"], distro: ["390", "470", "525"], unverified: true}
  - {release: "20.04", glibc: "2.31", gcc: "9", keyring: "1.1-1", nvidia: ["450", "455", "460", "465", "470", "495", "510", "515", "520", "525", "530", "535", "545", "550", "555", "560", "565", "570", "575"], distro: ["390", "470", "535", "570"], unverified: true}
  - {release: "22.04", glibc: "2.35", gcc: "11", keyring: "1.1-1", nvidia: ["515", "520", "525", "530", "535", "545", "550", "555", "560", "565", "570", "575", "580", "590", "595", "610", "615", "620"], distro: ["390", "470", "580", "595"], server_only: ["470"], unverified: true}
  - {release: "24.04", glibc: "2.39", gcc: "13", keyring: "1.1-1", nvidia: ["550", "555", "560", "565", "570", "575", "580", "590", "595", "610", "615", "620"], distro: ["470", "580", "595"], server_only: ["470"], unverified: true}
  - {release: "26.04", glibc: "2.43", gcc: "15", keyring: "1.1-1", nvidia: ["595", "610", "615", "620"], distro: ["580", "595"], unverified: true}

# Debian's non-free archive. Source: its index.
debian:
  - {release: "12", nvidia: [], distro: ["535"]}

# Long-term-support branches. Source: NVIDIA, Supported Drivers and CUDA Toolkit Versions.
long_term:
  - {branch: "450", ended: true, unverified: true}
  - {branch: "470", ended: true, unverified: true}
  - {branch: "535", ended: true}
  - {branch: "580"}
  - {branch: "620"}
