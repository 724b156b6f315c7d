"""Reading GRUB's menu as GRUB does."""

import random

import pytest

from provision.remote import kernels

NEWEST = "6.8.0-100-generic"
OLDER = "6.8.0-87-generic"
OLDEST = "5.15.0-9-generic"
INSTALLED = [NEWEST, OLDER, OLDEST]
SUBMENU_TITLE = "Advanced options for Ubuntu"
SUBMENU_ID = "gnulinux-advanced-ab"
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


def title_of(kernel):
    return f"Ubuntu, with Linux {kernel}"


def id_of(kernel):
    return f"gnulinux-{kernel}-advanced-ab"


def entry(title, identifier, kernel):
    first_line = f"menuentry '{title}' --class ubuntu $menuentry_id_option '{identifier}' {{\n"
    return first_line + f"\tlinux /vmlinuz-{kernel} ro\n}}\n"


def menu(default, installed=INSTALLED):
    """Return a grub.cfg with three entries: Ubuntu, a submenu with two entries for each kernel, and Windows."""
    text = HEADER % default
    text += entry("Ubuntu", "gnulinux-simple-ab", installed[0])
    text += f"submenu '{SUBMENU_TITLE}' $menuentry_id_option '{SUBMENU_ID}' {{\n"
    for kernel in installed:
        text += entry(title_of(kernel), id_of(kernel), kernel)
        text += entry(f"{title_of(kernel)} (recovery mode)", f"gnulinux-{kernel}-recovery-ab", kernel)
    text += "}\n"
    return text + WINDOWS


@pytest.mark.parametrize(
    ("default", "environment", "expected"),
    [
        ("0", "", NEWEST),
        (f"{SUBMENU_TITLE}>{title_of(OLDEST)}", "", OLDEST),
        ("1>4", "", OLDEST),
        ("${saved_entry}", f"saved_entry={SUBMENU_ID}>{id_of(OLDEST)}", OLDEST),
        ("${saved_entry}", "", NEWEST),
        ("0", f"next_entry=1>{id_of(OLDER)}", OLDER),
        ("1>2", "next_entry=", OLDER),
        # GRUB does not look inside a submenu that is not named, and starts the first entry instead.
        (id_of(OLDEST), "", NEWEST),
        # It does the same for a kernel that has been removed.
        (f"1>{id_of('4.4.0-1-generic')}", "", NEWEST),
    ],
)
def test_the_default_entry(default, environment, expected):
    assert kernels.default_entry(menu(default), environment).kernel == expected


def test_another_system_is_recognised():
    assert kernels.default_entry(menu("2"), "").is_other_system
    assert not kernels.default_entry(menu("0"), "").is_other_system


def test_every_kernel_is_found_by_position_title_and_id():
    chance = random.Random(7)
    for _ in range(100):
        abi_numbers = chance.sample(range(1, 120), chance.randint(1, 6))
        installed = [f"6.8.0-{abi}-generic" for abi in abi_numbers]
        wanted = chance.choice(installed)
        submenu_name = chance.choice(["1", SUBMENU_ID, SUBMENU_TITLE])
        position = 2 * installed.index(wanted)
        entry_name = chance.choice([position, id_of(wanted), title_of(wanted)])

        default = kernels.default_entry(menu(f"{submenu_name}>{entry_name}", installed), "")

        assert default.kernel == wanted


def test_the_menus_order_counts():
    oem = "6.5.0-1027-oem"
    favouring_oem = menu("0", [oem, OLDER])
    assert kernels.in_boot_order([OLDER, oem], favouring_oem) == [oem, OLDER]


def test_a_menu_that_lacks_a_kernel_does_not_decide_the_order():
    installed = ["6.9.0-1-generic", *INSTALLED]
    assert kernels.in_boot_order(installed, menu("0")) == installed
