import copy
import random
import re
from dataclasses import replace

import pytest
import yaml

from provision.inventory.load import load_inventory
from provision.inventory.settings import read_settings
from provision.model.errors import InputError
from provision.model.facts import Facts, Gpu
from provision.stack.resolve import resolve
from tests.unit.stack_checker import CARDS, DATA, GLIBC, faults

RELEASES = {
    "torch": [row["torch"] for row in DATA["torch"]["releases"]],
    "tensorflow": [version for row in DATA["tensorflow"]["releases"] for version in row["versions"][-1:]],
    "jax": [row["jax"] for row in DATA["jax"]["releases"]],
    "caffe": ["1.0"],
}


@pytest.fixture
def solve(project):
    def run(wishes, release, cards):
        path = project.write("i.yaml", {"all": {"hosts": {"h": {"conda": {"accept_tos": True}, **wishes}}}})
        gpus = tuple(Gpu("", CARDS[card][0]) for card in cards)
        return resolve(
            read_settings(load_inventory(path), "h"), Facts(release=release, glibc=GLIBC[release], gpus=gpus)
        )

    return run


def random_env(chance):
    names = chance.choice([["torch"]] * 5 + [["tensorflow"]] * 4 + [["jax"]] * 2 + [["caffe"], ["torch", "jax"]])
    env = {name: chance.choice(["latest", *chance.choices(RELEASES[name], k=2)]) for name in names}
    if names == ["torch"] and chance.random() < 0.25:
        env["torch"] = {"version": chance.choice(DATA["torch"]["conda"])["torch"], "source": "pytorch"}
    return env | (
        {"python": chance.choice(["2.7", "3.6", "3.8", "3.10", "3.12", "3.14"])} if chance.random() < 0.3 else {}
    )


def random_case(chance):
    cards = chance.sample(sorted(CARDS), chance.choice([0, 1, 1, 1, 1, 1, 2]))
    toolkits = [row["cuda"] for row in DATA["cuda"]["toolkits"]]
    optional = {
        "driver": chance.choice(["410", "470", "510", "535", "570", "580", "595"]) if cards else "auto",
        "cuda": chance.choice([chance.choice(toolkits), chance.choice(toolkits), chance.sample(toolkits, 2)]),
        "cudnn": chance.choice(["7.0.5", "7.6", "8.3.1", "8.9", "9.10", "9.16"]),
    }
    wishes = {name: value for name, value in optional.items() if chance.random() < 0.2}
    wishes["envs"] = {name: random_env(chance) for name in "ab"[: chance.choice([1, 1, 2])]}
    return wishes, chance.choice(sorted(GLIBC)), cards


def as_hinted(wishes, hint):
    """Each alternative in the hint's own words, typed into the inventory."""
    for alternative in hint.split(", or "):
        changed = copy.deepcopy(wishes)
        for line, env in re.findall(r"`(\w+: [^`]+)`(?: in the env (\w+))?", alternative):
            (changed["envs"][env] if env else changed).update(yaml.load(line, yaml.BaseLoader))
        yield changed


@pytest.mark.parametrize("seed", range(4))
def test_every_answer_passes_the_checker_and_every_hint_resolves(solve, seed):
    chance, answers, hints = random.Random(seed), 0, 0
    for _ in range(150):
        case = wishes, release, cards = random_case(chance)
        try:
            assert faults(solve(*case), *case) == [], case
            answers += 1
        except InputError as error:
            (problem,) = error.problems
            assert problem.hint, case
            for changed in as_hinted(wishes, problem.hint.split("\n")[0]) if problem.fixes else ():
                assert changed != wishes and faults(solve(changed, release, cards), changed, release, cards) == [], case
                hints += 1
            for other in re.findall(r"\d\d\.04", problem.hint.partition("it fits Ubuntu")[2]):
                assert faults(solve(wishes, other, cards), wishes, other, cards) == [], case
    assert answers > 30 and hints > 30


@pytest.mark.parametrize("card", CARDS)
def test_latest_torch_alone_works_on_every_card(solve, card):
    wishes = {"envs": {"work": {"torch": "latest"}}}
    for release in ("20.04", "22.04", "24.04", *["26.04"] * (card != "k80")):
        assert faults(solve(wishes, release, [card]), wishes, release, [card]) == []


def test_the_checker_notices_a_wrong_answer(solve):
    wishes = {"envs": {"work": {"torch": "latest"}}}
    stack = solve(wishes, "24.04", ["5090"])
    assert {"no machine code", "driver and card"} <= set(faults(stack, wishes, "24.04", ["1080ti"]))
    assert "driver too old" in faults(
        replace(stack, driver=replace(stack.driver, version="570")), wishes, "24.04", ["5090"]
    )
