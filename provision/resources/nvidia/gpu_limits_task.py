"""The `gpu_limits` task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from provision import remote
from provision.downloads.session import Session
from provision.facts.cards import LIMITS_QUERY, CardLimits, parse_limits
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource, Reversal
from provision.resources.state import State
from provision.transport.calls import Call

_LIMITS = Call(remote.commands.run, argv=LIMITS_QUERY, timeout=30)


class _Setting(NamedTuple):
    card: int
    flag: str  # nvidia-smi's
    old: str
    new: str

    def __str__(self) -> str:
        if self.flag == "-pl":
            return f"GPU {self.card}: power limit {self.old} -> {self.new} W"
        return f"GPU {self.card}: compute mode {self.old} -> {self.new}"

    def command(self, value: str) -> list[str]:
        return ["nvidia-smi", "-i", str(self.card), self.flag, value.upper()]

    @property
    def reversal(self) -> Reversal:
        field = "power.limit" if self.flag == "-pl" else "compute_mode"
        test = f'nvidia-smi -i "$0" --query-gpu={field} --format=csv,noheader,nounits | grep -qiE "^$1([.]0*)?$"'
        summary = str(self._replace(old=self.new, new=self.old))
        return Reversal(summary, self.command(self.old), ["sh", "-c", test, str(self.card), self.old])


@dataclass(frozen=True)
class _Settings:
    settings: tuple[_Setting, ...]


@dataclass(frozen=True, kw_only=True)
class GpuLimits(Resource):
    """Sets the cards' power limits and compute mode until the next boot. The `gpu_settings` role makes them last."""

    power_limits: Mapping[str, Any] | None = arg("mapping", "Watts, by a card's index or for `all`", None)
    compute_mode: str | None = arg("name", "Who may use a card", None, choices=("default", "exclusive_process"))

    def reads(self) -> list[Call[Any]]:
        return [_LIMITS]

    def _power_setting(self, card: CardLimits) -> _Setting | None:
        limits = self.power_limits or {}
        watts = limits.get(str(card.index), limits.get("all"))
        if watts is None or watts == card.power_limit:
            return None
        if card.power_limit is None or card.lowest is None or card.highest is None:
            raise HostError(f"GPU {card.index} has no power limit to set", hint="give limits by card, and leave it out")
        if not card.lowest <= watts <= card.highest:
            hint = f"choose one from {card.lowest:g} to {card.highest:g}"
            raise HostError(f"GPU {card.index} cannot have a power limit of {watts} W", hint=hint)
        return _Setting(card.index, "-pl", f"{card.power_limit:g}", str(watts))

    def change(self, state: State) -> Change | None:
        cards = parse_limits(state.value(_LIMITS)["stdout"])
        unknown = set(self.power_limits or ()) - {"all", *(str(card.index) for card in cards)}
        if unknown:
            raise HostError(f"there is no GPU {min(unknown)}", hint="number the cards as `nvidia-smi -L` does")
        settings = []
        for card in cards:
            if power := self._power_setting(card):
                settings.append(power)
            if self.compute_mode not in (None, card.compute_mode):
                settings.append(_Setting(card.index, "-c", card.compute_mode, str(self.compute_mode)))
        if not settings:
            return None
        actions = tuple(" ".join(setting.command(setting.new)) for setting in settings)
        return Change("~", "; ".join(map(str, settings)), actions=actions, work=_Settings(tuple(settings)))

    def footprint(self, change: Change) -> Footprint | None:
        settings = change.work_as(_Settings).settings if change.work else ()
        return Footprint(reversals=tuple(setting.reversal for setting in settings))

    def predict(self, state: State, change: Change) -> None:
        """No other task reads these."""

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.run_job(["nvidia-smi", "-pm", "1"])  # a card that nobody keeps open forgets its limit
        for setting in change.work_as(_Settings).settings:
            session.run_job(setting.command(setting.new))


TASK = GpuLimits
