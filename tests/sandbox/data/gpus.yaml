# branches: the first and last driver branch that know the card. modules: the flavours that drive it.
# A card without an audio function is a data-centre card, of PCI class 0302.
gtx-1080-ti: {name: NVIDIA GeForce GTX 1080 Ti, device: "1b06", audio: "10ef", capability: [6, 1], processors: 28, memory: 11264, branches: [378, 580], modules: [proprietary]}
rtx-2080-ti: {name: NVIDIA GeForce RTX 2080 Ti, device: "1e04", audio: "10f7", capability: [7, 5], processors: 68, memory: 11264, branches: [410, 999], modules: [proprietary, open]}
rtx-3090: {name: NVIDIA GeForce RTX 3090, device: "2204", audio: "1aef", capability: [8, 6], processors: 82, memory: 24576, branches: [455, 999], modules: [proprietary, open]}
rtx-4090: {name: NVIDIA GeForce RTX 4090, device: "2684", audio: "22ba", capability: [8, 9], processors: 128, memory: 24564, branches: [520, 999], modules: [proprietary, open]}
rtx-5090: {name: NVIDIA GeForce RTX 5090, device: "2b85", audio: "22e8", capability: [12, 0], processors: 170, memory: 32607, branches: [570, 999], modules: [open]}
k80: {name: Tesla K80, device: "102d", capability: [3, 7], processors: 13, memory: 11441, branches: [340, 470], modules: [proprietary]}
v100: {name: Tesla V100-PCIE-32GB, device: "1db6", capability: [7, 0], processors: 80, memory: 32768, branches: [384, 580], modules: [proprietary]}
a100: {name: NVIDIA A100 80GB PCIe, device: "20b5", capability: [8, 0], processors: 108, memory: 81920, branches: [450, 999], modules: [proprietary, open]}
h100: {name: NVIDIA H100 80GB HBM3, device: "2330", capability: [9, 0], processors: 132, memory: 81559, branches: [525, 999], modules: [proprietary, open]}
b200: {name: NVIDIA B200, device: "2901", capability: [10, 0], processors: 148, memory: 183359, branches: [570, 999], modules: [open]}
amd-rx-6800: {name: Radeon RX 6800, vendor: "1002", device: "73bf", audio: ab28}
