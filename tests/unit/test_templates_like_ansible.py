"""Templates give what the real ansible-core gives, over written and generated cases."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from provision.inventory.templating.scope import Scope
from provision.inventory.yaml_file import parse_yaml
from provision.model.errors import InputError, Place
from provision.model.values import text_or_template

SEED = int(os.environ.get("TEMPLATE_SEED", 1))
GENERATED = 1200
# One scope serves many cases, as it serves every task of a role. All of them would pass a role's time limit.
CASES_PER_SCOPE = 200
VARIABLES = r"""
word: Hello wörld
path: /opt/cuda-12.8/lib64/libcudart.so
lines: "one\ntwo 2\n\nThree 33\n"
blank: ""
three: 3
half: 0.5
yes_: true
nothing: null
words: [b, a, B, c d, a]
numbers: [3, 1, 2, 1]
nested: [1, [2, [3, null]], "null", []]
empty: []
people: [{n: ann, admin: true, uid: 1, tags: [x]}, {n: bob, admin: false, uid: 2, tags: [y, x]}, {n: cy, uid: 2}]
d: {b: 1, a: [1, 2], c: {x: 1}, place: here, text: t}
e: {a: [2, 3], c: {y: 2}, z: null}
built: "{{ words | map('upper') }}"
broken: "{{ nope }}"
"""
INCLUDED = {
    "part.j2": "part {{ three }}{{ i | default('') }}\n",
    "macros.j2": "{% macro twice(x) %}{{ x }}{{ x }}{% for i in range(2) %}.{% endfor %}{% endmacro %}",
    "base.j2": "<{% block body %}base {{ three }}{% endblock %}>\n",
}
# A kind of value, and the expressions that are of that kind.
STARTS = {
    "text": ["word", "path", "lines", "blank", "'a.b'", "'yes'", "'y'", "people[0].n", "d.place", "d['text']"],
    "number": ["three", "half", "0", "d.b", "(-2)"],
    "texts": ["words", "built", "empty", "(d.keys() | list)", "path.split('/')"],
    "numbers": ["numbers", "d.a", "(range(3) | list)"],
    "people": ["people"],
    "mapping": ["d", "e", "people[1]", "{}"],
    "any": ["nothing", "yes_", "nested", "nope", "broken", "d.nope", "e.places", "three.text", "d.keys()", "d.items()"],
}
# For a kind: what can follow an expression of it, by the kind that results.
STEPS = {
    "text": {
        "text": r"""upper; title; trim; capitalize; basename; dirname; quote; b64encode; hash('md5'); regex_escape
            replace('o', '0'); indent(2); center(15); truncate(9); wordwrap(4); urlencode; reverse; default('x', true)
            regex_replace('[a-e]', '-'); regex_replace('h', 'j', true); regex_replace('^t', '', multiline=true)
            regex_replace('(l+)(x)?', '<\\1\\2>', count=1); regex_replace('x*', '-'); regex_replace('[[:alpha:]]', '')
            b64encode | b64decode""",
        "texts": r"split; split('/'); split('o', 1); list; regex_findall('[0-9]+'); regex_findall('^T.', true, true)",
        "number": "length; int; float; wordcount",
        "any": r"""bool; regex_search('[0-9]+'); regex_search('(l)(z)?', '\\1', '\\2'); regex_findall('(.)(o)')
            regex_search('H', ignorecase=true); from_yaml""",
    },
    "number": {"number": "abs; round(1); int; float", "text": "string; filesizeformat", "any": "bool"},
    "texts": {
        "texts": """sort; unique; unique(true); reverse; map('upper'); select; reject('eq', 'a'); select('match', 'z')
            select('search', 'b', true); map('regex_replace', '^', '-'); union(['z']) | sort(false, true)
            difference(['a']) | sort(false, true); intersect(words) | sort(false, true)""",
        "text": "join(','); first; last; max",
        "number": "length",
        "any": "batch(2); slice(2); map('length')",
    },
    "numbers": {
        "numbers": "sort(reverse=true); unique; select('odd'); reject('gt', 0); map('int'); reverse",
        "number": "sum; min; length",
        "texts": "map('string'); map('extract', words)",
    },
    "people": {
        "people": """selectattr('admin', 'defined'); selectattr('uid', 'eq', 9); rejectattr('n', 'in', ['bob']); unique
            sort(attribute='n', reverse=true); unique(attribute='uid'); selectattr('admin'); reverse""",
        "texts": "map(attribute='n'); map(attribute='tags', default=[]) | flatten",
        "mapping": "first; items2dict(key_name='n', value_name='uid'); combine",
        "any": "groupby('uid'); map(attribute='admin') | select('defined'); sum('uid')",
    },
    "mapping": {
        "mapping": """combine(e); combine(e, recursive=true); combine(e, list_merge='append'); dict2items | items2dict
            combine([d, e], list_merge='prepend_rp'); combine(e, list_merge='keep'); to_json | from_json""",
        "texts": "list; sort",
        "any": "dict2items; dict2items('k', 'v'); dictsort; items; length",
    },
    "any": {
        "text": "to_json; to_nice_json; to_yaml; to_nice_yaml(2); ternary('t', 'f'); ternary('t', 'f', 'n')",
        "any": "default('x'); default('x', true); mandatory",
    },
}
TESTS = ["defined", "none", "string", "mapping", "sequence", "iterable", "number", "eq(3)", "in [3, 'yes']"]
# Where an expression X can stand: in a variable's value, in a template file or in a condition.
USES = [
    ("value", "{{ X }}"),
    ("value", "<{{ X }}>\n"),
    ("value", "{% if X %}some{% else %}none{% endif %}"),
    ("value", "{% set v = X %}{% if true %}{{ v }}{% endif %}"),
    ("value", "{{ [X, {'k': X}] }}"),
    ("file", "a {{ X }}\n{{ X }}\n"),
    ("when", "(X) is TEST"),
]
WRITTEN = [
    ("value", "{% if people | selectattr('uid', 'eq', 9) %}some{% else %}none{% endif %}"),
    ("file", "{{ people | map(attribute='n') }} {{ d.keys() }} {{ d.values() }} {{ e.items() }} {{ (1, 2) }}\n"),
    ("file", "#jinja2: lstrip_blocks: True\n#!/bin/sh\n  {% if yes_ %}\n  x\n  {% endif %}\n"),
    ("file", "#jinja2:trim_blocks: False,variable_start_string:'[%', variable_end_string:'%]'\n[% three %] {{ x }}\n"),
    ("file", "#jinja2: trim_blocks: False\n{% if yes_ %}\nx\n{% endif %}\n"),
    ("file", "#jinja2: newline_sequence: '\\r\\n'\na\nb {{ three }}\n"),
    ("file", "#jinja2: lstrip_block: True\nx\n"),
    ("file", "#jinja2: lstrip_blocks: yes\nx\n"),
    ("value", "#jinja2: lstrip_blocks: True\n  {% if yes_ %}x{% endif %}"),
    ("value", "a {# comment #}b"),
    ("value", "{% set r = [] %}{% for p in people %}{% set _ = r.append(p.n) %}{% endfor %}{{ r }}"),
    ("value", "{% set _ = numbers.append(9) %}{{ numbers }}"),
    ("value", "{{ numbers }}"),
    ("value", "{% set _ = d.c.update({'q': 1}) %}{{ d.c }}"),
    ("value", "{{ d.c }}"),
    ("value", "{% set n = namespace(t=0) %}{% for i in numbers %}{% set n.t = n.t + i %}{% endfor %}{{ n.t }}"),
    ("value", "{% set x %}{{ three }}{% endset %}{{ x + 1 }}"),
    ("value", "{% macro m(x) %}{{ [x] }}{% endmacro %}{{ m(1) + m(2) }}"),
    ("value", "{{ word ~ three ~ nothing ~ numbers ~ (words | map('upper')) }}"),
    ("value", "{{ (words | select('eq', 'a')) + ['z'] }} {{ (words | map('upper'))[1:] }}"),
    ("value", "{{ '%s-%03d' % (word, three) }} {{ '{:>4}{x}'.format(three, x=1) }} {{ '%s' | format(three) }}"),
    ("value", "{{ 2 ** 10 }} {{ 7 // 2 }} {{ 7 % 4 }} {{ '-' * three }} {{ [0] * 2 }} {{ ', '.join(words) }}"),
    ("value", "{{ nope.a[1].b | upper | default('x') }}"),
    ("value", "{{ 'a' if false }}b{{ ('a' if false) | upper }}"),
    ("value", "{{ people | map(attribute='admin') }}"),
    ("value", "{{ d.nope | mandatory | default('x') }}"),
    ("value", "{{ yes_ | ternary('t', nope) }}"),
    ("value", "{{ nested | flatten }} {{ nested | flatten(1) }} {{ nested | flatten(skip_nulls=false) }}"),
    ("value", "{{ nothing | quote }}"),
    ("value", r"{{ 'a\nb' }} {{ path | regex_replace('(\d+)\.(\d+)', '\2-\1') }}" + "\n\n"),
    ("value", "{%- if yes_ -%}  \n {{ 'a\\b' }} \n {%- endif %}\n"),
    ("value", "{% if yes_ %}\n{{ 'a\\b' }}\n{% endif %}\n{% raw %}{{ x }}{% endraw %} {# c #}\nend"),
    ("file", r"{{ 'a\nb' }} {{ path | regex_replace('(\\d+)', '<\\1>') }}" + "\n"),
    ("file", "{% for k, v in d | dictsort if k != 'c' %}{{ loop.index }}/{{ loop.length }} {{ v }}\n{% endfor %}"),
    ("file", "{% for x in nested recursive %}{{ loop(x) if x is sequence and x is not string else x }},{% endfor %}"),
    ("file", "{% for i in numbers %}{% include 'part.j2' %}{% endfor %}"),
    ("file", "{% import 'macros.j2' as m %}{{ m.twice(three) }}\n"),
    ("file", "{% extends 'base.j2' %}{% block body %}{{ super() }}!{% endblock %}\n"),
    ("file", "{% filter upper %}{{ word }} x{% endfilter %}\n"),
    ("when", r"path is search('\\d+\\.\\d')"),
    ("when", r"lines is search('2\n')"),
    ("when", "words | select('eq', 'z')"),
    ("when", "'12.10' is version('12.9', '>') and '1.0' is version('1.0.0', operator='lt')"),
    ("when", "'1.0A' is version('1.0B', 'lt') and '1-2' is version('1-10', 'lt')"),
    ("when", "blank is version('1', 'lt')"),
    ("when", "numbers is subset([1, 2, 3]) and words is contains('a')"),
]


class Outcome(NamedTuple):
    """A case and its two results. Each result has a `value` or an `error`."""

    case: tuple
    ansibles: dict
    ours: dict


def some_expression(chance):
    """Return a value with up to three filters after it, most of which suit the kind of value before them."""
    kind = chance.choice(list(STARTS))
    text = chance.choice(STARTS[kind])
    for _ in range(chance.randrange(4)):
        steps = STEPS[kind if chance.random() < 0.85 else "any"]
        kind = chance.choice(list(steps))
        filters = steps[kind].replace("\n", ";").split(";")
        text += " | " + chance.choice(filters).strip()
    return text


def generated_cases():
    chance = random.Random(SEED)
    for _ in range(GENERATED):
        kind, use = chance.choice(USES)
        text = some_expression(chance)
        if kind == "value":  # in a value, a backslash is itself
            text = text.replace("\\\\", "\\")
        yield kind, use.replace("TEST", chance.choice(TESTS)).replace("X", text)


def rendered_by_us(scope, folder, kind, source):
    place = Place("case", 1)
    try:
        if kind == "when":
            value = scope.holds(source, place)
        elif kind == "value":
            value = scope.resolve(text_or_template(source, place))
        else:
            (folder / "case.j2").write_text(source)
            value = scope.render_file(folder / "case.j2", "case.j2")
    except InputError as error:
        return {"error": str(error)}
    return {"value": json.loads(json.dumps(value, default=repr))}


def rendered_by_ansible(cases, folder):
    request = json.dumps({"variables": VARIABLES, "cases": cases, "folders": [str(folder)]})
    program = [sys.executable, Path(__file__).with_name("ansible_renders.py")]
    environment = os.environ | {"ANSIBLE_HOME": str(folder), "LC_ALL": "C.UTF-8"}
    done = subprocess.run(program, input=request, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """The outcomes of the written cases, and then those of the generated ones."""
    folder = tmp_path_factory.mktemp("templates")
    for name, text in INCLUDED.items():
        (folder / name).write_text(text)
    cases = [*WRITTEN, *generated_cases()]
    results = rendered_by_ansible(cases, folder)
    found = []
    for number, (case, result) in enumerate(zip(cases, results, strict=True)):
        if number % CASES_PER_SCOPE == 0:
            scope = Scope(parse_yaml(VARIABLES, "variables"))
        found.append(Outcome(case, result, rendered_by_us(scope, folder, *case)))
    return found


def assert_all_agree(outcomes):
    """Both must fail, in whatever words, or both give the same value."""
    differences = []
    for case, ansibles, ours in outcomes:
        only_one_fails = ("error" in ansibles) != ("error" in ours)
        # As JSON, 1 differs from true and from 1.0, and the order of keys counts.
        values_differ = json.dumps(ansibles.get("value")) != json.dumps(ours.get("value"))
        if only_one_fails or values_differ:
            differences.append(f"{case}\n  Ansible: {ansibles}\n  ours:    {ours}")
    assert not differences, "\n".join(differences)


def test_written_templates_render_as_in_ansible(outcomes):
    assert_all_agree(outcomes[: len(WRITTEN)])


def test_generated_templates_render_as_in_ansible(outcomes):
    assert_all_agree(outcomes[len(WRITTEN) :])
    rendered = [outcome for outcome in outcomes if "value" in outcome.ansibles]
    assert len(rendered) > GENERATED * 0.75
