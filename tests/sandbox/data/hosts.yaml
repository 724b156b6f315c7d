# Every setting here can be overridden in Sandbox.add.
defaults:
  release: "22.04"      # a key of releases.yaml
  gpus: []              # keys of gpus.yaml, one per card
  nvswitch: false       # NVSwitches join the cards, so CUDA needs Fabric Manager
  secure_boot: false
  small_disk: false     # its disk is in memory, so that it can be filled
  systemd: true         # without it only sshd runs, so hundreds fit; it has no GPU and cannot reboot
  fuse: false           # it has /dev/fuse
  internet: true        # without it no name resolves
  password: null        # lab's password; sshd then accepts it
  password_only: false  # no key is accepted; the password is "lab" unless one is given
  sudo_password: null   # lab's password; sudo then asks for it

lab:
  ws-1: {release: "22.04", gpus: [rtx-4090, rtx-4090]}
  ws-2: {release: "24.04", gpus: [rtx-5090]}
  gtx-1080ti: {release: "16.04", gpus: [gtx-1080-ti]}
  cpu-1: {release: "24.04"}

# Started only by name.
others:
  rtx-3090: {release: "20.04", gpus: [rtx-3090]}
