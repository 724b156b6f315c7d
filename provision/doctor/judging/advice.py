"""Every remedy that `doctor` gives. Each has a test that follows it and sees the fault go, so add that with a new one.

Where no remedy is known to work, give none.
"""

from typing import NamedTuple


class Fault(NamedTuple):
    cause: str
    remedy: str = ""


APPLY = "run `provision apply`"

# The cards
CHECK_THE_CARD = "power the host off, and check the card's power cables, seating and cooling"
POWER_CYCLE = "power the host off and on; if the fault comes back, the card needs its vendor's service"
REPLACE_THE_CARD = "have the card replaced, and do not trust its results until then"
MAKE_ROOM_FOR_BARS = (
    "turn on Above 4G Decoding in the firmware's setup, or add pci=realloc to the kernel's command line; then reboot"
)
ALLOW_PEER_TRAFFIC = (
    "turn ACS and the IOMMU (VT-d or AMD-Vi) off in the firmware's setup, "
    "or add iommu=pt to the kernel's command line; then reboot"
)
RESET_COMPUTE_MODE = "run `sudo nvidia-smi -i {index} -c DEFAULT`"
TURN_MIG_OFF = "run `sudo nvidia-smi -i {index} -mig 0`, or give the card an instance"
FREE_THE_CARD = "ask again when those programs have ended"
GIVE_THE_CONTAINER_ITS_GPUS = (
    "start the container anew, with Docker's --gpus all or its like, and NVIDIA_DRIVER_CAPABILITIES=compute,utility"
)
INSTALL_WINDOWS_DRIVER = "update Windows, install NVIDIA's current driver there and none in Linux, and restart WSL"

# The kernel module
REBOOT = "reboot; nothing needs reinstalling"
REBUILD_INITRAMFS = "run `sudo update-initramfs -u -k all`, and then reboot"
BLACKLIST = (
    "run `echo blacklist {module} | sudo tee /etc/modprobe.d/no-{module}.conf && sudo update-initramfs -u -k all`, "
    "and then reboot"
)
UNBLOCK = "remove the lines about nvidia from {file}, run `sudo update-initramfs -u`, and then reboot"
LOAD_MODULE = "run `sudo modprobe {module}`"
RELOAD_UVM = "end the programs that use the GPU, and run `sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm`"
TRUST_THE_MODULE = "enrol the DKMS key with mokutil and at the boot console, or turn Secure Boot off"
REINSTALL_VGPU_DRIVER = "install NVIDIA's vGPU guest driver again, since no other driver works on a vGPU"
REPLACE_RUNFILE = "set `driver: {{replace_runfile: true}}`, and run `provision apply`"
CHOOSE_ANOTHER_DRIVER = "name another branch in `driver`, and run `provision apply`"
USE_THE_KERNELS_GCC = "run `sudo ln -sf gcc-{major} /usr/bin/gcc`, and then `provision apply`"
FREE_SPACE = "free some space on the host, and run `provision apply`"

# Device nodes and the driver's libraries
JOIN_GROUP = "run `sudo usermod -aG {group} {account}`, and log in again"
OPEN_NODES = "run `sudo chmod a+rw /dev/nvidia*`; see that no udev rule or NVreg_DeviceFileMode closes them again"
UNCONFIGURE_FOLDER = "remove the line {place}, and run `sudo ldconfig`"
REMOVE_LIBRARY = "run `sudo mv {path} /var/backups/ && sudo ldconfig`"
PURGE = "run `sudo apt-get purge {package}`"

# The shell
REMOVE_LINE = "remove the line {places}, and log in again"
# A block of a script must not be left empty.
REMOVE_SETTING = "replace that command in {places} with `true`, and log in again"
REMOVE_ENTRY = "take {entry} out of {places}, and log in again"
UNSET = "run `unset {name}` in this terminal"
UNSET_IN_CONDA = "run `conda env config vars unset -p {prefix} {name}`"
SET_IN_CONDA = "run `conda env config vars set -p {prefix} {assignment}`, and activate the env again"
SET_IN_FILE = "add `export {assignment}` to the end of {file}, and {then}"
MOVE_ASIDE = "run `mv {path} {path}.old`"
READ_BASHRC = "add `. ~/.bashrc` to the end of {file}, and log in again"
GUARD_EXEC = 'put `[ -n "${shell}_EXECUTION_STRING" ] ||` before the command in {place}, so that commands still run'
CHANGE_TO_ZSH = "run `sudo chsh -s $(which zsh) {account}`, and then `provision apply`"
# People often start zsh from bash because their account is in LDAP, where `chsh` does not work.
CHANGE_TO_ZSH_OR_GUARD = f"{CHANGE_TO_ZSH}; if the shell cannot be changed, {GUARD_EXEC}"
KEEP_PATH = "keep the earlier folders in {places}, as in `export PATH=FOLDERS:$PATH`, and log in again"
TRY_IN_A_TERMINAL = "run `provision doctor --local` in a terminal on that host"
INIT_CONDA = "run `{conda}/bin/conda init {shell}`, and log in again"
ADD_ENVS_FOLDER = "run `conda config --prepend envs_dirs {folder}`"
MOVE_VENV_BACK = "run `mv {prefix} {former}`, since a virtualenv cannot be moved"
ENLARGE_SHARED_MEMORY = "run `sudo mount -o remount,size=50% /dev/shm`, or start the container with --shm-size=8g"
NAME_THE_HOST = "run `echo 127.0.1.1 $(hostname) | sudo tee -a /etc/hosts`"
ALLOW_PROGRAMS = "mount that file system without noexec"

# The env
DECLARE = "give the env `{framework}: latest` and `adopt: true` in an inventory, and run `provision apply`"
SEPARATE_FRAMEWORKS = "give each framework an env of its own"
PIP_INSTALL = "run `{python} -m pip install {requirement}`"
CONDA_INSTALL = "run `conda install -p {prefix} {requirement}`"
PIP_REINSTALL = "run `{python} -m pip install --force-reinstall --no-deps {name}=={version}`"
CONDA_REINSTALL = "run `conda install -p {prefix} --force-reinstall {name}={version}`"
KEEP_ONE = "run `{python} -m pip uninstall {other} && {python} -m pip install --force-reinstall --no-deps {kept}`"
TAKE_BACK = "run `sudo chown -R {account}: {path}`"
MAKE_READABLE = "run `sudo chmod -R a+rX {prefix}`"
REBUILD = "install a build of {package} that was made for {target}, or build it again from its source in this env"
ADD_MODULE = "install the package that has the module {module} into the env"
MATCH_RELEASES = "install a release of {used} from the time of {user}; `as_of` in an env does that for all packages"
APT_INSTALL = "run `sudo apt-get install {package}`"
RESTORE_PIP = "run `{python} -m ensurepip && {python} -m pip install --force-reinstall pip`"
GIVE_NVCC_ITS_GCC = (
    "run `sudo apt-get install g++-{major} && sudo mkdir -p {home}/nvvm/bin && "
    "sudo ln -sf /usr/bin/gcc-{major} {home}/nvvm/bin/gcc && sudo ln -sf /usr/bin/g++-{major} {home}/nvvm/bin/g++`"
)
INSTALL_TOOLKIT = "set `cuda: {version}` in an inventory, and run `provision apply`"
