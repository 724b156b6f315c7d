base: /srv/twin
