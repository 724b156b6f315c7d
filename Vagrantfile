# Real Ubuntu machines, with no GPU, for trying the roles:
#
#   vagrant up ubuntu-2204
#   vagrant ssh-config ubuntu-2204 > .vagrant/ssh_config
#   provision apply inventories/vagrant.yaml -F .vagrant/ssh_config --limit ubuntu-2204
Vagrant.configure("2") do |config|
  config.vm.synced_folder ".", "/vagrant", disabled: true

  %w[16.04 18.04 20.04 22.04 24.04].each do |release|
    config.vm.define "ubuntu-#{release.delete(".")}", autostart: release == "22.04" do |machine|
      machine.vm.box = "bento/ubuntu-#{release}"
    end
  end

  config.vm.provider "virtualbox" do |provider|
    provider.memory = 4096
    provider.cpus = 2
  end
end
