"""The `conda` role's edits to an account's .condarc and pip.conf.

A mirror that we wrote gives way to the next one, or to the setting that it replaced. conda copies a channel's address
into files that all can read, so its logins go to ~/.netrc. pip does not, and keeps its own in pip.conf.
"""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import yaml

from provision.downloads.logins import URL, UrlLogin, has_credentials, without_login
from provision.resources.base import Resource
from provision.resources.files.config_edits import (
    REPLACED,
    load_settings,
    merge_ini,
    merge_yaml,
    plain_values,
    set_yaml,
)
from provision.resources.files.edited_file import split_lines
from provision.resources.files.mirror_marks import (
    bare_address,
    listed_in_mark,
    preset_addresses,
    with_mark,
    without_mark,
)
from provision.resources.files.private_file import NetrcLogins
from provision.resources.files.settings_file import SettingsFile

PYPI = "https://pypi.org/simple"

_SHOW_URLS = "show_channel_urls"
_MIRROR_KEYS = ("default_channels", "custom_channels", "mirrored_channels", _SHOW_URLS)
# One top-level YAML key that was turned into a comment: its own line, then the indented lines or items of its value.
_REPLACED_SETTING = re.compile(rf"(?m)^{re.escape(REPLACED)}\w.*\n(?:{re.escape(REPLACED)}[ #-].*\n)*")
_INDEX_LINE = re.compile(r"(?i)\s*index[-_]url\s*[=:]\s*(\S*)\s*")  # index-url = https://pypi.org/simple


def _addresses_in(value: Any) -> list[str]:
    """Return every URL in a setting's value, however deep it lies."""
    return URL.findall(json.dumps(value, default=str))


def _plain_addresses_in(value: Any) -> list[str]:
    return [bare_address(url) for url in _addresses_in(value)]


def _without_addresses(value: Any, addresses: set[str]) -> Any:
    """Return a setting's value with these addresses taken out, or None if nothing is left."""
    if isinstance(value, dict):
        rest = {key: _without_addresses(item, addresses) for key, item in value.items()}
        kept = {key: item for key, item in rest.items() if item is not None}
        return kept or None
    if isinstance(value, list):
        items = [item for item in value if _without_addresses(item, addresses) is not None]
        return items or None
    if isinstance(value, str) and bare_address(value) in addresses:
        return None
    return value


class _ReplacedSetting(NamedTuple):
    comment: str  # as it stands in the file
    key: str
    value: Any


def _replaced_settings(text: str) -> list[_ReplacedSetting]:
    """Return the mirror settings of a .condarc that were turned into comments."""
    settings = []
    for comment in _REPLACED_SETTING.findall(text):
        try:
            setting = yaml.safe_load(comment.replace(REPLACED, ""))
        except yaml.YAMLError:
            continue
        if not isinstance(setting, dict) or len(setting) != 1:
            continue
        key, value = setting.popitem()
        if key in _MIRROR_KEYS:
            settings.append(_ReplacedSetting(comment, key, value))
    return settings


def _unmarked_mirrors(settings: dict[str, Any]) -> set[str]:
    """Return the addresses that count as ours in a .condarc even if no mark lists them.

    Such a mirror is known by its address, or by being given both for conda and, in `mirrored_channels`, for mamba.
    """
    addresses = preset_addresses("channels")
    given_for_conda = _plain_addresses_in(settings.get("custom_channels"))
    for address in _plain_addresses_in(settings.get("mirrored_channels")):
        base = address.removesuffix("/conda-forge")
        if base in given_for_conda:
            main_channel = base.removesuffix("/cloud") + "/pkgs/main"
            addresses |= {address, base, main_channel}
    return addresses


def _condarc_without_our_mirror(text: str, settings: dict[str, Any], ours: set[str]) -> str:
    """Return the .condarc as it would be had we never set a mirror. `settings` is what the text holds."""
    theirs = {key: _without_addresses(settings[key], ours) for key in _MIRROR_KEYS if key in settings}
    if _SHOW_URLS in ours:
        theirs[_SHOW_URLS] = None
    changed = {key: value for key, value in theirs.items() if value != (settings.get(key) or None)}

    # Bring back what our mirror replaced, and drop the comment that kept it.
    for replaced in _replaced_settings(text):
        if replaced.key not in changed:
            continue
        earlier = _without_addresses(replaced.value, ours)
        left_over = changed[replaced.key]
        if isinstance(earlier, dict) and isinstance(left_over, dict):
            changed[replaced.key] = earlier | left_over
        elif left_over is None:
            changed[replaced.key] = earlier
        elif earlier is not None and earlier != left_over:
            continue  # the account has set another value since, so the earlier one stays as a comment
        text = text.replace(replaced.comment, "", 1)
    return set_yaml(without_mark(text), changed)


def _newly_written(values: dict[str, Any], text_before: str) -> list[str]:
    """Return the addresses and settings among `values` that the .condarc lacked, for its mark to list."""
    before = load_settings(text_before)
    were_there = set(_plain_addresses_in(before))
    written = [address for address in _plain_addresses_in(values) if address not in were_there]
    if values.get(_SHOW_URLS) and not before.get(_SHOW_URLS):
        written.append(_SHOW_URLS)
    return written


@dataclass(frozen=True, kw_only=True)
class CondaChannels(SettingsFile):
    """The `channels` of a .condarc."""

    had_logins: tuple[str, ...] = ()  # the addresses whose login goes to ~/.netrc

    def edit(self, text: str) -> str:
        for url in self.had_logins:
            scheme, _, address = without_login(url).partition("://")
            # The `user:password@` in front of this address, but not in front of one that only starts like it.
            login = rf"(?<={scheme}://)[^/\s]*@(?={re.escape(address)}(?![\w-]))"
            text = re.sub(login, "", text)
        return super().edit(text)


@dataclass(frozen=True, kw_only=True)
class CondaMirror(SettingsFile):
    """The mirror in a .condarc. `values` is empty if the inventory names no mirror."""

    had_logins: tuple[str, ...] = ()  # the addresses whose login goes to ~/.netrc

    def _written_by_us(self, text: str, settings: dict[str, Any]) -> set[str]:
        """Return the addresses and settings that may be taken out of the file."""
        ours = listed_in_mark(text) | {bare_address(url) for url in self.had_logins}
        if self.values:  # while the inventory names no mirror, an unmarked one is the account's own choice
            ours |= _unmarked_mirrors(settings)
        return ours

    def merged_yaml(self, text: str) -> str:
        settings = load_settings(text)
        values = {key: value for key, value in plain_values(self.values).items() if value}
        if not isinstance(settings, dict):
            return merge_yaml(text, values)  # which says what is wrong

        ours = self._written_by_us(text, settings)
        their_text = _condarc_without_our_mirror(text, settings, ours)
        edited = merge_yaml(their_text, values, self.replace)
        has_our_comments = any(_without_addresses(old.value, ours) is None for old in _replaced_settings(text))
        if load_settings(edited) == settings and not has_our_comments:
            return text
        return with_mark(edited, _newly_written(values, their_text))


def _index_in(line: str) -> str | None:
    """Return the index that a line of pip.conf sets, or that it set before it was turned into a comment."""
    match = _INDEX_LINE.fullmatch(line.removeprefix(REPLACED))
    return match[1] if match else None


@dataclass(frozen=True, kw_only=True)
class PipMirror(SettingsFile):
    """The mirror in a pip.conf."""

    # None if the inventory names no mirror, and PyPI's own address if it names one that has no copy of PyPI.
    index: str | None

    def _is_ours(self, line: str, text: str) -> bool:
        """Return whether the line, or the one that it is a comment of, sets an index that we wrote."""
        url = _index_in(line)
        if url is None:
            return False
        if bare_address(url) in listed_in_mark(text):
            return True
        if not self.index:
            return False
        if has_credentials(url):  # a password that the inventory lacks may be the account's only copy
            return has_credentials(self.index) and bare_address(url) == bare_address(self.index)
        return bare_address(url) in preset_addresses("pypi")

    def _without_our_mirror(self, text: str) -> str:
        """Return the file without our index and our old ones, and with the line that the first of them replaced."""
        kept: list[str] = []
        for line in split_lines(without_mark(text)):
            if not self._is_ours(line, text):
                kept.append(line)
                continue
            is_in_effect = not line.startswith(REPLACED)
            if is_in_effect and kept and _index_in(kept[-1]) is not None:
                kept[-1] = kept[-1].removeprefix(REPLACED)
        return "".join(kept)

    def edit(self, text: str) -> str:
        if self.index is None or self.index == PYPI:
            return self._without_our_mirror(text)

        is_set = merge_ini(text, self.values) == text
        comments = [line for line in split_lines(text) if line.startswith(REPLACED)]
        has_our_comments = any(self._is_ours(comment, text) for comment in comments)
        # A line that is right already is not claimed, unless its password shows that it came from the inventory.
        needs_mark = has_credentials(self.index) and bare_address(self.index) not in listed_in_mark(text)
        if is_set and not has_our_comments and not needs_mark:
            return text
        edited = merge_ini(self._without_our_mirror(text), self.values)
        return with_mark(edited, [bare_address(self.index)])


def _move_logins_to_netrc(task: SettingsFile, mark: str) -> tuple[Mapping[str, Any], NetrcLogins]:
    """Return the task's values without their logins, and the resource that writes those to ~/.netrc.

    That file can hold only one login for each host. An address with a second one keeps it.
    """
    logins: dict[str, UrlLogin] = {}

    def take_login(match: re.Match[str]) -> str:
        url = match[0]
        login = UrlLogin.of(url)
        if not login:
            return url
        first_for_host = logins.setdefault(login.host, login)
        return without_login(url) if login == first_for_host else url

    values = json.loads(URL.sub(take_login, json.dumps(plain_values(task.values))))
    path = posixpath.join(posixpath.dirname(task.path), ".netrc")
    return values, NetrcLogins(origin=task.origin, path=path, logins=tuple(logins.values()), mark=mark)


def _sets_only_pips_index(task: SettingsFile) -> bool:
    return list(task.values) == ["global"] and list(task.values["global"]) == ["index-url"]


def settings_of_conda_role(task: SettingsFile) -> list[Resource]:
    """Return what one of the role's `config_merge` tasks stands for, in the bundled role or in a copy of it."""
    file_name = posixpath.basename(task.path)
    arguments = {field.name: getattr(task, field.name) for field in fields(task)}
    with_logins = [url for url in _addresses_in(task.values) if has_credentials(url)]

    if file_name == "pip.conf" and _sets_only_pips_index(task):
        return [PipMirror(**arguments, index=task.values["global"]["index-url"] or None)]

    if file_name == ".condarc" and "mirrored_channels" in task.replace:
        arguments["values"], netrc = _move_logins_to_netrc(task, "provision-mirror")
        return [CondaMirror(**arguments, had_logins=tuple(with_logins)), netrc]

    if file_name == ".condarc" and list(task.values) == ["channels"]:
        arguments["values"], netrc = _move_logins_to_netrc(task, "provision-channels")
        addresses_now = _addresses_in(arguments["values"])
        moved = [url for url in with_logins if without_login(url) in addresses_now]
        return [CondaChannels(**arguments, had_logins=tuple(moved)), netrc]

    return [task]
