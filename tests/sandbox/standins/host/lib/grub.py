"""Plays GRUB: reads grub.cfg and grubenv, and chooses the entry to boot."""

import os
import re
import shlex

import simulated

MENU = "/boot/grub/grub.cfg"
ENVIRONMENT = "/boot/grub/grubenv"
ENVIRONMENT_BYTES = 1024


class Entry:
    """A menu entry, or a submenu if it has children."""

    def __init__(self, title, identifier):
        self.title = title
        self.identifier = identifier
        self.children = []
        self.image = None
        self.options = []
        self.initramfs = None


def read_environment(path):
    variables = {}
    if os.path.exists(path):
        for line in simulated.read(path).splitlines():
            if "=" in line and not line.startswith("#"):
                name, _, value = line.partition("=")
                variables[name] = value
    return variables


def write_environment(path, variables):
    text = "# GRUB Environment Block\n"
    for name in sorted(variables):
        text += "{}={}\n".format(name, variables[name])
    # It is written in place, so that it works when /boot is full.
    with open(path, "r+" if os.path.exists(path) else "w") as file:
        file.write(text.ljust(ENVIRONMENT_BYTES, "#"))


def parse_menu(text):
    top = Entry("", "")
    open_entries = [top]
    for line in text.splitlines():
        words = line.split()
        if not words:
            continue
        current = open_entries[-1]
        if words[0] in ("menuentry", "submenu"):
            words = shlex.split(line)
            identifier = None
            for option in ("$menuentry_id_option", "--id"):
                if option in words:
                    identifier = words[words.index(option) + 1]
            current.children.append(Entry(words[1], identifier))
            open_entries.append(current.children[-1])
        elif words[0] == "}" and current is not top:
            open_entries.pop()
        elif words[0] == "linux":
            current.image, current.options = words[1], words[2:]
        elif words[0] == "initrd":
            current.initramfs = words[-1]
    return top


def find_child(menu, wanted):
    """Return the entry with this number, id or title. Like GRUB, fall back to the first."""
    for number, entry in enumerate(menu.children):
        if wanted in (str(number), entry.identifier, entry.title):
            return entry
    return menu.children[0]


def take_default(text):
    """Return what names the entry to boot. A choice made by grub-reboot is used up."""
    variables = read_environment(ENVIRONMENT)
    next_entry = variables.get("next_entry")
    if next_entry:
        variables["next_entry"] = ""
        write_environment(ENVIRONMENT, variables)
        return next_entry
    defaults = re.findall(r'(?m)^\s*set default="(.*)"$', text)
    if not defaults:
        return "0"
    return defaults[-1].replace("${saved_entry}", variables.get("saved_entry", ""))


def choose_entry():
    """Return the entry that this boot uses, or None if there is no menu."""
    if not os.path.exists(MENU):
        return None
    text = simulated.read(MENU)
    path = take_default(text).split(">")
    entry = parse_menu(text)
    while entry.children:
        entry = find_child(entry, path.pop(0) if path else "0")
    return entry if entry.image else None
