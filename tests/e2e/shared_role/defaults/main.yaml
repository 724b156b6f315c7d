base: /srv/parity
greeting: from the defaults
ratio: 1.50
people:
  - {name: ada, admin: true}
  - {name: 王, admin: false}
