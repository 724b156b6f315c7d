"""Reading GRUB's menu as GRUB does."""

import random

import pytest

from provision.remote import kernels

INSTALLED = ["6.8.0-100-generic", "6.8.0-87-generic", "5.15.0-9-generic"]
HEADER = """
if [ "${next_entry}" ] ; then
   set default="${next_entry}"
else
   set default="%s"
fi
function savedefault {
  if [ -z "${boot_once}" ]; then
    saved_entry="${chosen}"
  fi
}
"""
WINDOWS = """menuentry 'Windows Boot Manager (on /dev/sda1)' --class windows $menuentry_id_option 'osprober-efi-1' {
\tchainloader /EFI/Microsoft/Boot/bootmgfw.efi
}
"""


def entry(title, identifier, kernel):
    return (
        f"menuentry '{title}' --class ubuntu $menuentry_id_option '{identifier}' {{\n\tlinux /vmlinuz-{kernel} ro\n}}\n"
    )


def menu(default, installed=INSTALLED):
    text = HEADER % default + entry("Ubuntu", "gnulinux-simple-ab", installed[0])
    text += "submenu 'Advanced options for Ubuntu' $menuentry_id_option 'gnulinux-advanced-ab' {\n"
    for kernel in installed:
        text += entry(f"Ubuntu, with Linux {kernel}", f"gnulinux-{kernel}-advanced-ab", kernel)
        text += entry(f"Ubuntu, with Linux {kernel} (recovery mode)", f"gnulinux-{kernel}-recovery-ab", kernel)
    return text + "}\n" + WINDOWS


@pytest.mark.parametrize(
    ("default", "environment", "expected"),
    [
        ("0", "", "6.8.0-100-generic"),
        ("Advanced options for Ubuntu>Ubuntu, with Linux 5.15.0-9-generic", "", "5.15.0-9-generic"),
        ("1>4", "", "5.15.0-9-generic"),
        (
            "${saved_entry}",
            "saved_entry=gnulinux-advanced-ab>gnulinux-5.15.0-9-generic-advanced-ab",
            "5.15.0-9-generic",
        ),
        ("${saved_entry}", "", "6.8.0-100-generic"),
        ("0", "next_entry=1>gnulinux-6.8.0-87-generic-advanced-ab", "6.8.0-87-generic"),
        ("1>2", "next_entry=", "6.8.0-87-generic"),
        # GRUB does not look inside a submenu that is not named, and starts the first entry instead.
        ("gnulinux-5.15.0-9-generic-advanced-ab", "", "6.8.0-100-generic"),
        ("1>gnulinux-4.4.0-1-generic-advanced-ab", "", "6.8.0-100-generic"),
    ],
)
def test_the_default_entry(default, environment, expected):
    assert kernels.default_entry(menu(default), environment)["kernel"] == expected


def test_another_system_is_recognised():
    assert kernels.default_entry(menu("2"), "")["is_other_system"]
    assert not kernels.default_entry(menu("0"), "")["is_other_system"]


def test_every_kernel_is_found_by_position_title_and_id():
    chance = random.Random(7)
    for _ in range(100):
        installed = [f"6.8.0-{abi}-generic" for abi in chance.sample(range(1, 120), chance.randint(1, 6))]
        wanted = chance.choice(installed)
        submenu = chance.choice(["1", "gnulinux-advanced-ab", "Advanced options for Ubuntu"])
        names = [2 * installed.index(wanted), f"gnulinux-{wanted}-advanced-ab", f"Ubuntu, with Linux {wanted}"]
        assert kernels.default_entry(menu(f"{submenu}>{chance.choice(names)}", installed), "")["kernel"] == wanted


def test_the_menus_order_counts_unless_it_is_stale():
    favouring_oem = menu("0", ["6.5.0-1027-oem", "6.8.0-87-generic"])
    assert kernels.in_boot_order(["6.8.0-87-generic", "6.5.0-1027-oem"], favouring_oem)[0] == "6.5.0-1027-oem"
    assert kernels.in_boot_order(["6.9.0-1-generic", *INSTALLED], menu("0"))[0] == "6.9.0-1-generic"
