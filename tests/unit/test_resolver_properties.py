"""Random inventories: every answer passes an independent checker, and every hint works when it is followed."""

import copy
import random
import re
from dataclasses import replace
from typing import NamedTuple

import pytest
import yaml

from provision.inventory.ansible.load import load_inventory
from provision.inventory.settings.read import read_settings
from provision.model.errors import InputError
from provision.model.facts import Facts, Gpu
from provision.stack.resolve import resolve
from tests.unit.stack_checker import CARDS, DATA, GLIBC, faults

RELEASES = {
    "torch": [row["torch"] for row in DATA["torch"]["releases"]],
    "tensorflow": [row["versions"][-1] for row in DATA["tensorflow"]["releases"]],
    "jax": [row["jax"] for row in DATA["jax"]["releases"]],
    "caffe": ["1.0"],
}
FRAMEWORK_WEIGHTS = {("torch",): 5, ("tensorflow",): 4, ("jax",): 2, ("caffe",): 1, ("torch", "jax"): 1}
TOOLKITS = [row["cuda"] for row in DATA["cuda"]["toolkits"]]
CASES_FOR_A_SEED = 90
SEEDS = [0, 1, *(pytest.param(seed, marks=pytest.mark.real) for seed in range(2, 12))]
HINTED_SETTING = re.compile(r"`(\w+: [^`]+)`(?: in the env (\w+))?")  # `torch: 2.7.1` in the env a


class Case(NamedTuple):
    variables: dict
    release: str
    cards: list[str]


@pytest.fixture
def solve(project):
    def run(case):
        path = project.write("i.yaml", {"all": {"hosts": {"h": {"conda": {"accept_tos": True}, **case.variables}}}})
        gpus = tuple(Gpu("", CARDS[card].pci_id) for card in case.cards)
        facts = Facts(release=case.release, glibc=GLIBC[case.release], gpus=gpus)
        return resolve(read_settings(load_inventory(path), "h"), facts)

    return run


def random_env(chance):
    (names,) = chance.choices(list(FRAMEWORK_WEIGHTS), FRAMEWORK_WEIGHTS.values())
    env = {name: chance.choice(["latest", *chance.choices(RELEASES[name], k=2)]) for name in names}
    if names == ("torch",) and chance.random() < 0.25:
        env["torch"] = {"version": chance.choice(DATA["torch"]["conda"])["torch"], "source": "pytorch"}
    if chance.random() < 0.3:
        env["python"] = chance.choice(["2.7", "3.6", "3.8", "3.10", "3.12", "3.14"])
    return env


def random_case(chance):
    cards = chance.sample(sorted(CARDS), chance.choice([0, 1, 1, 1, 1, 1, 2]))
    variables = {}
    if cards and chance.random() < 0.2:
        variables["driver"] = chance.choice(["410", "470", "510", "535", "570", "580", "595"])
    if chance.random() < 0.2:
        variables["cuda"] = chance.sample(TOOLKITS, 2) if chance.random() < 0.3 else chance.choice(TOOLKITS)
    if chance.random() < 0.2:
        variables["cudnn"] = chance.choice(["7.0.5", "7.6", "8.3.1", "8.9", "9.10", "9.16"])
    env_names = chance.choice([["a"], ["a"], ["a", "b"]])
    variables["envs"] = {name: random_env(chance) for name in env_names}
    return Case(variables, chance.choice(sorted(GLIBC)), cards)


def following_hints(case, problem):
    """Yield the case after each alternative in the hint, typed into the inventory in the hint's own words."""
    if problem.fixes:
        for alternative in problem.hint.splitlines()[0].split(", or "):
            variables = copy.deepcopy(case.variables)
            for line, env in HINTED_SETTING.findall(alternative):
                settings = variables["envs"][env] if env else variables
                settings.update(yaml.load(line, yaml.BaseLoader))
            yield case._replace(variables=variables)
    _, _, other_releases = problem.hint.partition("it fits Ubuntu")
    for release in re.findall(r"\d\d\.04", other_releases):
        yield case._replace(release=release)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_answer_passes_the_checker_and_every_hint_resolves(solve, seed):
    chance = random.Random(seed)
    answers = 0
    hints = 0
    for _ in range(CASES_FOR_A_SEED):
        case = random_case(chance)
        try:
            assert faults(solve(case), *case) == [], case
            answers += 1
        except InputError as error:
            (problem,) = error.problems
            assert problem.hint, case
            for changed in following_hints(case, problem):
                assert changed != case
                assert faults(solve(changed), *changed) == [], case
                hints += 1
    assert answers > 18
    assert hints > 18


@pytest.mark.parametrize("card", CARDS)
def test_latest_torch_alone_works_on_every_card(solve, card):
    releases = ["20.04", "22.04", "24.04"]
    if card != "k80":  # Ubuntu 26.04 has no driver for it
        releases.append("26.04")
    for release in releases:
        case = Case({"envs": {"work": {"torch": "latest"}}}, release, [card])
        assert faults(solve(case), *case) == []


def test_the_checker_notices_a_wrong_answer(solve):
    case = Case({"envs": {"work": {"torch": "latest"}}}, "24.04", ["5090"])
    stack = solve(case)
    with_old_card = case._replace(cards=["1080ti"])
    assert {"no machine code", "driver and card"} <= set(faults(stack, *with_old_card))
    with_old_driver = replace(stack, driver=replace(stack.driver, version="570"))
    assert "driver too old" in faults(with_old_driver, *case)
