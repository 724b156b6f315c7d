# How a driver release is split into packages. content/driver_layouts.py reads this.
#
# $B is the branch, such as 580 or 580-server, and $OTHER is its twin with or without -server.
# $K is empty for the proprietary module and -open for the open one. $V is the release, such as 580.178.04.
# After a name, = asks for this very package version, and ~ for any packaging of this release: (>= $V), (<= $V-1).
#
# Entries with the same name add up. `from` and `to` limit an entry to a range of branches, and
# `server` and `open` limit it to one variant.
# `excludes` lists virtual names that go into Provides, Conflicts and Replaces alike.
# `amd64_depends` is left out of the i386 package. `files` names functions of content/driver_files.py.

# Ubuntu's archive, from 18.04.
ubuntu:
  - name: nvidia-driver-$B$K
    depends: >
      libnvidia-gl-$B =, nvidia-dkms-$B$K ~, nvidia-kernel-common-$B ~, nvidia-kernel-source-$B$K =,
      libnvidia-compute-$B =, libnvidia-extra-$B =, nvidia-compute-utils-$B =, libnvidia-decode-$B =,
      libnvidia-encode-$B =, nvidia-utils-$B =, xserver-xorg-video-nvidia-$B =, libnvidia-cfg1-$B =,
      libnvidia-fbc1-$B =
    recommends: &libraries_for_i386 >
      libnvidia-compute-$B:i386 =, libnvidia-decode-$B:i386 =, libnvidia-encode-$B:i386 =,
      libnvidia-fbc1-$B:i386 =, libnvidia-gl-$B:i386 =
  - {name: nvidia-driver-$B$K, server: false, recommends: &desktop_tools "nvidia-settings, nvidia-prime (>= 0.8)"}
  - {name: nvidia-driver-$B$K, server: true, open: true, recommends: *desktop_tools}
  - &needs_ifr {name: nvidia-driver-$B$K, to: 470, depends: libnvidia-ifr1-$B =, recommends: "libnvidia-ifr1-$B:i386 ="}
  - name: nvidia-headless-$B$K
    depends: nvidia-headless-no-dkms-$B$K, nvidia-dkms-$B$K
    excludes: nvidia-headless
  - name: nvidia-headless-no-dkms-$B$K
    depends: >
      nvidia-kernel-common-$B ~, nvidia-kernel-source-$B$K =, libnvidia-compute-$B =,
      nvidia-compute-utils-$B =, libnvidia-cfg1-$B =

  - name: nvidia-dkms-$B$K
    multi_arch: foreign
    depends: dkms, nvidia-kernel-source-$B$K ~, nvidia-kernel-common-$B ~
    excludes: nvidia-dkms-kernel
    builds_module: true
  - {name: nvidia-dkms-$B$K, from: 535, open: false, depends: nvidia-firmware-$B-$V}
  - name: nvidia-kernel-source-$B$K
    multi_arch: foreign
    provides: nvidia-kernel-source
    conflicts: nvidia-kernel-source
    files: module_source
  - {name: nvidia-kernel-source-$B$K, to: 575, replaces: nvidia-kernel-source}
  - {name: nvidia-kernel-source-$B$K, open: true, replaces: nvidia-kernel-source}
  - {name: nvidia-kernel-source-$B$K, server: true, replaces: nvidia-kernel-source}
  - {name: nvidia-kernel-common-$B, excludes: nvidia-kernel-common}
  - {name: nvidia-kernel-common-$B, to: 575, files: blacklist}
  - {name: nvidia-kernel-common-$B, from: 535, depends: nvidia-firmware-$B-$V}
  - {name: nvidia-kernel-common-$B, from: 580, provides: nvidia-kernel-common-$B-$V, files: blacklist_with_nova}
  - name: nvidia-firmware-$B-$V
    from: 535
    breaks: nvidia-firmware-$OTHER-$V
    replaces: nvidia-firmware-$OTHER-$V
    files: firmware

  - &utils {name: nvidia-utils-$B, excludes: "nvidia-utils, nvidia-smi", files: nvidia_smi}
  - name: nvidia-compute-utils-$B
    depends: libnvidia-compute-$B
    excludes: nvidia-compute-utils, nvidia-persistenced
    files: persistenced
  - name: libnvidia-compute-$B
    i386: true
    provides: opencl-icd
    excludes: libnvidia-compute, nvidia-opencl-icd
    files: libcuda, nvml
  - name: libnvidia-gl-$B
    i386: true
    depends: libnvidia-common-$B
    provides: libglx-vendor, libegl-vendor
    excludes: libnvidia-gl
    files: opengl
  - {name: libnvidia-gl-$B, from: 510, depends: libnvidia-egl-wayland1, files: egl_gbm}
  - {name: libnvidia-gl-$B, from: 570, files: "egl_xcb, egl_xlib, gpucomp"}
  - {name: libnvidia-gl-$B, from: 580, server: false, conflicts: libnvidia-egl-gbm1}
  - {name: libnvidia-gl-$B, from: 590, files: egl_wayland2}
  - {name: libnvidia-common-$B, multi_arch: foreign, excludes: libnvidia-common}
  - {name: libnvidia-common-$B, to: 580, architecture: all}
  - {name: libnvidia-common-$B, from: 590, i386: true}
  - &extra {name: libnvidia-extra-$B, i386: true, excludes: libnvidia-extra}
  - &decode {name: libnvidia-decode-$B, i386: true, depends: libnvidia-compute-$B =, excludes: libnvidia-decode}
  - &encode {name: libnvidia-encode-$B, i386: true, excludes: libnvidia-encode}
  - &fbc {name: libnvidia-fbc1-$B, i386: true, excludes: libnvidia-fbc1}
  - &ifr {name: libnvidia-ifr1-$B, to: 470, i386: true, depends: libnvidia-gl-$B, excludes: libnvidia-ifr1}
  - &cfg {name: libnvidia-cfg1-$B, multi_arch: same, excludes: libnvidia-cfg1-any}
  - &xorg
    name: xserver-xorg-video-nvidia-$B
    depends: libnvidia-cfg1-$B =
    excludes: xorg-driver-binary, nvidia-driver-binary

  # From 580 the libraries are tied to the release of the kernel side.
  - {name: nvidia-utils-$B, from: 580, amd64_depends: nvidia-kernel-common-$B-$V}
  - {name: libnvidia-compute-$B, from: 580, amd64_depends: nvidia-kernel-common-$B-$V}
  - {name: libnvidia-gl-$B, from: 580, amd64_depends: nvidia-kernel-common-$B-$V}
  - {name: libnvidia-common-$B, from: 580, amd64_depends: nvidia-kernel-common-$B-$V}
  - {name: libnvidia-extra-$B, from: 580, amd64_depends: nvidia-kernel-common-$B-$V}
  - {name: libnvidia-decode-$B, from: 580, amd64_depends: nvidia-kernel-common-$B-$V}
  - {name: libnvidia-encode-$B, from: 580, amd64_depends: nvidia-kernel-common-$B-$V}
  - {name: libnvidia-fbc1-$B, from: 580, amd64_depends: nvidia-kernel-common-$B-$V}
  - {name: libnvidia-cfg1-$B, from: 580, amd64_depends: nvidia-kernel-common-$B-$V}

# NVIDIA's repository up to 580. It has Ubuntu's names, but not all of Ubuntu's relations.
nvidia-suffixed:
  - name: nvidia-driver-$B$K
    depends: >
      libnvidia-gl-$B =, nvidia-dkms-$B$K =, nvidia-kernel-source-$B$K =, libnvidia-compute-$B =,
      libnvidia-extra-$B =, nvidia-compute-utils-$B =, libnvidia-decode-$B =, libnvidia-encode-$B =,
      nvidia-utils-$B =, xserver-xorg-video-nvidia-$B =, libnvidia-cfg1-$B =, libnvidia-fbc1-$B =
    recommends: *desktop_tools
  - {name: nvidia-driver-$B$K, recommends: *libraries_for_i386}
  - *needs_ifr
  - {name: nvidia-headless-$B$K, depends: "nvidia-headless-no-dkms-$B$K, nvidia-dkms-$B$K"}
  - name: nvidia-headless-no-dkms-$B$K
    depends: nvidia-kernel-source-$B$K =, libnvidia-compute-$B =, nvidia-compute-utils-$B =, libnvidia-cfg1-$B =

  - name: nvidia-dkms-$B$K
    multi_arch: foreign
    depends: dkms, nvidia-kernel-source-$B$K, nvidia-kernel-common-$B =
    excludes: nvidia-dkms-kernel
    builds_module: true
  - {name: nvidia-kernel-source-$B$K, multi_arch: foreign, excludes: nvidia-kernel-source, files: module_source}
  - {name: nvidia-kernel-common-$B, excludes: nvidia-kernel-common, files: blacklist}
  - {name: nvidia-kernel-common-$B, from: 570, depends: nvidia-firmware-$B =}
  - {name: nvidia-firmware-$B, from: 570, excludes: nvidia-firmware, files: firmware}

  - *utils
  - {name: nvidia-compute-utils-$B, depends: libnvidia-compute-$B, excludes: nvidia-persistenced, files: persistenced}
  - {name: libnvidia-compute-$B, i386: true, provides: opencl-icd, excludes: nvidia-opencl-icd, files: "libcuda, nvml"}
  - {name: libnvidia-compute-$B, from: 575, depends: libnvidia-gpucomp-$B =}
  - {name: libnvidia-gpucomp-$B, from: 575, i386: true, excludes: libnvidia-gpucomp, files: gpucomp}
  - name: libnvidia-gl-$B
    i386: true
    depends: libnvidia-common-$B =
    provides: libglx-vendor, libegl-vendor
    excludes: libnvidia-gl
    files: opengl
  - {name: libnvidia-gl-$B, from: 570, depends: "libnvidia-egl-gbm1, libnvidia-egl-xcb1, libnvidia-egl-xlib1"}
  - {name: libnvidia-gl-$B, from: 580, depends: libnvidia-egl-wayland21}
  - name: libnvidia-common-$B
    architecture: all
    multi_arch: foreign
    provides: libnvidia-common
    replaces: libnvidia-common
  - *extra
  - *decode
  - *encode
  - *fbc
  - *ifr
  - *cfg
  - *xorg
  - {name: nvidia-settings}

# NVIDIA's repository from 590: one set of names, and a pin chooses the branch.
# A package that conflicts with its own name displaces the suffixed ones, which provide that name.
nvidia-unsuffixed:
  - name: nvidia-driver$K
    depends: >
      nvidia-dkms$K =, nvidia-kernel-source$K =, nvidia-kernel-common =, libnvidia-compute =, nvidia-persistenced =,
      libnvidia-gl =, libnvidia-extra =, libnvidia-decode =, libnvidia-encode =, libnvidia-cfg1 =, libnvidia-fbc1 =,
      xserver-xorg-video-nvidia =
    recommends: >
      libnvidia-compute:i386 =, libnvidia-decode:i386 =, libnvidia-encode:i386 =, libnvidia-fbc1:i386 =,
      libnvidia-gl:i386 =
  - name: nvidia-dkms$K
    multi_arch: foreign
    depends: dkms, nvidia-kernel-source$K =, nvidia-kernel-common =
    excludes: nvidia-dkms-kernel
    builds_module: true
  - {name: nvidia-kernel-source$K, multi_arch: foreign, excludes: nvidia-kernel-source, files: module_source}
  - {name: nvidia-kernel-common, depends: nvidia-firmware =, excludes: nvidia-kernel-common, files: blacklist}
  - {name: nvidia-firmware, excludes: nvidia-firmware, files: firmware}
  - {name: nvidia-persistenced, excludes: nvidia-persistenced, files: persistenced}
  - name: libnvidia-compute
    i386: true
    depends: libnvidia-gpucomp =
    conflicts: nvidia-utils
    replaces: nvidia-utils
    excludes: libnvidia-compute, nvidia-opencl-icd
    files: libcuda, nvml, nvidia_smi
  - {name: libnvidia-gpucomp, i386: true, excludes: libnvidia-gpucomp, files: gpucomp}
  - name: libnvidia-gl
    i386: true
    depends: libnvidia-egl-gbm1, libnvidia-egl-xcb1, libnvidia-egl-xlib1, libnvidia-egl-wayland21
    excludes: libnvidia-gl
    files: opengl
  - {name: libnvidia-extra, i386: true, excludes: libnvidia-extra}
  - {name: libnvidia-decode, i386: true, depends: libnvidia-compute =, excludes: libnvidia-decode}
  - {name: libnvidia-encode, i386: true, excludes: libnvidia-encode}
  - {name: libnvidia-fbc1, i386: true, excludes: libnvidia-fbc1}
  - {name: libnvidia-cfg1, multi_arch: same, excludes: libnvidia-cfg1-any}
  - {name: xserver-xorg-video-nvidia, depends: libnvidia-cfg1 =, excludes: "xorg-driver-binary, nvidia-driver-binary"}
  - {name: nvidia-settings}

# The EGL libraries that NVIDIA packages apart from the driver. Ubuntu has the same files in libnvidia-gl-NNN.
nvidia-egl:
  - {name: libnvidia-egl-gbm1, from: 570, version: 1.1.3-1ubuntu1, i386: true, files: egl_gbm}
  - {name: libnvidia-egl-xcb1, from: 570, version: 1.0.5-1ubuntu1, i386: true, files: egl_xcb}
  - {name: libnvidia-egl-xlib1, from: 570, version: 1.0.5-1ubuntu1, i386: true, files: egl_xlib}
  - {name: libnvidia-egl-wayland21, from: 580, version: 1.0.1-1ubuntu1, i386: true, files: egl_wayland2}

# Ubuntu 16.04, from both origins: nearly everything is in nvidia-NNN, and the module is nvidia_NNN.
monolithic:
  - name: nvidia-$B
    depends: dkms, make
    recommends: nvidia-settings (>= 331.20), nvidia-prime (>= 0.5), libcuda1-$B, nvidia-opencl-icd-$B
    provides: nvidia-driver-binary
    excludes: nvidia-current, xorg-driver-binary, nvidia-persistenced, nvidia-smi
    files: module_source, nvidia_smi, nvml, blacklist
    builds_module: true
  - {name: nvidia-$B-dev, depends: nvidia-$B (>= $V)}
  - {name: libcuda1-$B, provides: libcuda-8.0-1, breaks: libcuda-8.0-1, replaces: libcuda-8.0-1, files: libcuda}
  - {name: nvidia-opencl-icd-$B, provides: opencl-icd, excludes: nvidia-opencl-icd}

# The driver for a vGPU guest. It is one package, which comes from no repository.
grid:
  - name: nvidia-linux-grid-$B
    depends: dkms
    files: grid_module_source, libcuda, nvml, nvidia_smi, gridd, blacklist
    builds_module: true
