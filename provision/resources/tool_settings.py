"""The `conda` role's edits to an account's .condarc and pip.conf.

A mirror that we wrote gives way to the next one, or to what it replaced. conda copies a channel's address into files
that all can read, so its logins go to ~/.netrc. pip does not, and keeps its own in pip.conf.
"""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import yaml

from provision.artifacts.logins import URL, UrlLogin, has_credentials, without_login
from provision.resources.base import Resource
from provision.resources.config_edits import REPLACED, merge_ini, merge_yaml, plain_values, set_yaml
from provision.resources.config_merge import ConfigMerge
from provision.resources.edited_file import split_lines
from provision.resources.mirror_marks import marked, plain, preset_addresses, with_mark
from provision.resources.private_file import NetrcLogins

PYPI = "https://pypi.org/simple"
_SHOW_URLS = "show_channel_urls"
_MIRROR_KEYS = ("default_channels", "custom_channels", "mirrored_channels", _SHOW_URLS)
_INDEX_LINE = re.compile(r"(?i)\s*index[-_]url\s*[=:]\s*(\S*)\s*")


def _addresses_in(value: Any) -> list[str]:
    return URL.findall(json.dumps(value, default=str))


def _without(value: Any, ours: set[str]) -> Any:
    """Return a setting's value with our addresses taken out, or None if nothing is left."""
    if isinstance(value, dict):
        rest = {key: _without(item, ours) for key, item in value.items()}
        return {key: item for key, item in rest.items() if item is not None} or None
    if isinstance(value, list):
        return [item for item in value if _without(item, ours) is not None] or None
    return None if isinstance(value, str) and plain(value) in ours else value


def _replaced_settings(text: str) -> list[tuple[str, str, Any]]:
    """Return each mirror setting that was turned into a comment: the comment, its key and its value."""
    prefix, found = re.escape(REPLACED), []
    for comment in re.findall(rf"(?m)^{prefix}\w.*\n(?:{prefix}[ #-].*\n)*", text):
        try:
            setting = yaml.safe_load(comment.replace(REPLACED, ""))
        except yaml.YAMLError:
            continue
        if isinstance(setting, dict) and len(setting) == 1:
            found += [(comment, key, value) for key, value in setting.items() if key in _MIRROR_KEYS]
    return found


@dataclass(frozen=True, kw_only=True)
class CondaChannels(ConfigMerge):
    """`had_logins` are addresses whose login goes to ~/.netrc."""

    had_logins: tuple[str, ...] = ()

    def edit(self, text: str) -> str:
        for url in self.had_logins:
            scheme, _, address = without_login(url).partition("://")
            text = re.sub(rf"(?<={scheme}://)[^/\s]*@(?={re.escape(address)}(?![\w-]))", "", text)
        return super().edit(text)


@dataclass(frozen=True, kw_only=True)
class CondaMirror(ConfigMerge):
    """With no `values`, the inventory names no mirror. `had_logins` are addresses whose login goes to ~/.netrc."""

    had_logins: tuple[str, ...] = ()

    def _ours(self, text: str, current: dict[str, Any]) -> set[str]:
        ours = marked(text) | set(map(plain, self.had_logins))
        if not self.values:
            return ours
        # An unmarked mirror is known by its address, or by being given for conda and for mamba alike.
        ours |= preset_addresses("channels")
        for address in map(plain, _addresses_in(current.get("mirrored_channels"))):
            base = address.removesuffix("/conda-forge")
            if base in map(plain, _addresses_in(current.get("custom_channels"))):
                ours |= {address, base, base.removesuffix("/cloud") + "/pkgs/main"}
        return ours

    def _taken_back(self, text: str, current: dict[str, Any], ours: set[str]) -> str:
        """Return the file as it would be had we never set a mirror."""
        theirs = {key: _without(current[key], ours) for key in _MIRROR_KEYS if key in current}
        if _SHOW_URLS in ours:
            theirs[_SHOW_URLS] = None
        changed = {key: value for key, value in theirs.items() if value != (current.get(key) or None)}
        for comment, key, old in _replaced_settings(text):
            if key not in changed:
                continue
            old, now = _without(old, ours), changed[key]
            if isinstance(old, dict) and isinstance(now, dict):
                changed[key] = old | now
            elif now is None:
                changed[key] = old
            elif old not in (None, now):
                continue
            text = text.replace(comment, "", 1)
        return set_yaml(with_mark(text, []), changed)

    def merged_yaml(self, text: str) -> str:
        current = yaml.safe_load(text) or {}
        values = {key: value for key, value in plain_values(self.values).items() if value}
        if not isinstance(current, dict):
            return merge_yaml(text, values)  # which says what is wrong
        ours = self._ours(text, current)
        base = self._taken_back(text, current, ours)
        edited = merge_yaml(base, values, self.replace)
        has_our_comments = any(_without(old, ours) is None for _, _, old in _replaced_settings(text))
        if (yaml.safe_load(edited) or {}) == current and not has_our_comments:
            return text
        were_there = set(map(plain, _addresses_in(yaml.safe_load(base))))
        written = [address for address in map(plain, _addresses_in(values)) if address not in were_there]
        if values.get(_SHOW_URLS) and not (yaml.safe_load(base) or {}).get(_SHOW_URLS):
            written.append(_SHOW_URLS)
        return with_mark(edited, written)


@dataclass(frozen=True, kw_only=True)
class PipMirror(ConfigMerge):
    """With no `index`, the inventory names no mirror. PyPI's own says that it names one which has no copy of PyPI."""

    index: str | None

    def _is_ours(self, line: str, text: str) -> bool:
        """Whether the line, or the one that it is a comment of, sets an index that we wrote."""
        if not (found := _INDEX_LINE.fullmatch(line.removeprefix(REPLACED))):
            return False
        url = found[1]
        if plain(url) in marked(text):
            return True
        if has_credentials(url):  # a password that the inventory lacks may be the account's only copy
            return bool(self.index and has_credentials(self.index) and plain(url) == plain(self.index))
        return bool(self.index) and plain(url) in preset_addresses("pypi")

    def _taken_back(self, text: str) -> str:
        """Return the file without our index and our old ones, and with the line that the first of them replaced."""
        lines: list[str] = []
        for line in split_lines(with_mark(text, [])):
            if not self._is_ours(line, text):
                lines.append(line)
            elif not line.startswith(REPLACED) and lines and _INDEX_LINE.fullmatch(lines[-1].removeprefix(REPLACED)):
                lines[-1] = lines[-1].removeprefix(REPLACED)
        return "".join(lines)

    def edit(self, text: str) -> str:
        if self.index is None or self.index == PYPI:
            return self._taken_back(text)
        has_our_comments = any(line.startswith(REPLACED) and self._is_ours(line, text) for line in split_lines(text))
        # A line that is right already is not claimed, unless its password shows that it came from the inventory.
        lacks_mark = has_credentials(self.index) and plain(self.index) not in marked(text)
        if merge_ini(text, self.values) == text and not has_our_comments and not lacks_mark:
            return text
        return with_mark(merge_ini(self._taken_back(text), self.values), [plain(self.index)])


def _with_logins_apart(task: ConfigMerge, mark: str) -> tuple[Mapping[str, Any], NetrcLogins]:
    """Return the task's values without logins, and the file that gets those. It can hold only one for each host."""
    logins: dict[str, UrlLogin] = {}

    def moved(url: re.Match[str]) -> str:
        login = UrlLogin.of(url[0])
        return without_login(url[0]) if login and logins.setdefault(login.host, login) == login else url[0]

    values = json.loads(URL.sub(moved, json.dumps(plain_values(task.values))))
    path = posixpath.join(posixpath.dirname(task.path), ".netrc")
    return values, NetrcLogins(origin=task.origin, path=path, logins=tuple(logins.values()), mark=mark)


def settings_of_conda_role(task: ConfigMerge) -> list[Resource]:
    """Return what one of the role's `config_merge` tasks stands for, in the bundled role or a copy of it."""
    name, arguments = posixpath.basename(task.path), vars(task)
    with_logins = filter(has_credentials, _addresses_in(task.values))
    if name == "pip.conf" and {section: list(options) for section, options in task.values.items()} == {
        "global": ["index-url"]
    }:
        return [PipMirror(**arguments, index=task.values["global"]["index-url"] or None)]
    if name == ".condarc" and "mirrored_channels" in task.replace:
        values, netrc = _with_logins_apart(task, "provision-mirror")
        return [replace(CondaMirror(**arguments), values=values, had_logins=tuple(with_logins)), netrc]
    if name == ".condarc" and list(task.values) == ["channels"]:
        values, netrc = _with_logins_apart(task, "provision-channels")
        moved = tuple(url for url in with_logins if without_login(url) in _addresses_in(values))
        return [replace(CondaChannels(**arguments), values=values, had_logins=moved), netrc]
    return [task]
