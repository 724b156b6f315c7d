"""Templates give what the real ansible-core gives, over written and generated cases."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from provision.inventory.ansible.config import read_config
from provision.inventory.ansible.config_file import ConfigFile
from provision.inventory.ansible.load import load_sources
from provision.inventory.templating.evaluation import RUN, Stage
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
    "files/key.pub": "  ssh-ed25519 AAAA {{ three }}\n\n",
    "files/conf/a.conf": "a\n",
    "key.pub": "shadowed\n",
    "vars/Ubuntu.yml": "a: 1\n",
    "templates/greeting.j2": "{{ word }} {{ extra | default('') }} [% three %]\n",
    "users.ini": "[db]\nuser = ann\nUser2 = bob\n[global]\nmy key = x y\n",
    "app.properties": "user.name=ann\n",
    "table.csv": 'ann,1,"a, b"\nbob,2,c\n',
    "kept": "s3cret salt=abcdefgh\n",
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
    ("when", "'{{ three }}x' == '3x' and \"{{ d['text'] }}\" in ['t']"),
    *(("when", text) for text in ("three", "0", "word", "blank", "empty", "d", "nothing", "{{ yes_ }}")),
    ("value", "{% set r = [] %}{% do r.append(1) %}{{ r }}"),
]
# One expression on each line. Those that are meant to fail are in the next list.
FILTERS_AND_TESTS = r"""
[word | checksum, word | md5, word | sha1, three | md5, word | to_uuid]
word | to_uuid('11111111-2222-3333-4444-555555555555')
[lines | comment, word | comment('c'), lines | comment('cblock'), word | comment('xml'), blank | comment('erlang')]
[word | comment(decoration='; '), lines | comment(prefix='##', postfix='', postfix_count=2, prefix_count=2)]
[word | comment(prefix='', beginning='<', end='>'), word | comment('plain', postfix_count=0)]
[numbers | zip(words), numbers | zip_longest(words, fillvalue='x'), dict(words | zip(numbers))]
[numbers | product(words), numbers | product(repeat=2), numbers | permutations(2), numbers | combinations(3)]
numbers | product(words) | map('join', '-')
[people | subelements('tags', skip_missing=true), {'k': {'a': {'b': [1, 2]} } } | subelements('a.b')]
[people | rekey_on_member('n'), people | rekey_on_member('uid', duplicates='overwrite')]
numbers | symmetric_difference([2, 9]) | sort
[60 | random(seed=word), 99 | random(10, 5, seed='a'), words | random(seed=1), words | shuffle(seed='x')]
[10 | random < 10, (words | shuffle | sort(false, true)), now().year > 2020, now(true, '%Y') | length]
[path | splitext, path | relpath('/opt/x'), '/a/../b//c' | normpath, ['/a', 'b', 'c'] | path_join, 'a' | path_join]
[[path, '/opt/b'] | commonpath, '/dev/../dev' | realpath, '~/x' | expanduser, '$LC_ALL' | expandvars]
['/dev/nul*' | fileglob, 'C:\a\b.txt' | win_basename, 'C:\a\b' | win_dirname, 'C:\a' | win_splitdrive]
[word, three, half, yes_, nothing, words, d] | map('type_debug')
[0, 1, 1023, 1024, 1536, 10 ** 12] | map('human_readable')
[10240 | human_readable(true), 10240 | human_readable(unit='M'), 10240 | human_readable(unit='b')]
['10', '1.5 GB', '2k', '1M', '3 megabyte', 7, '5B'] | map('human_to_bytes')
['1 Mb' | human_to_bytes(isbits=true), 2 | human_to_bytes('K')]
['https://me:pw@a.example:8443/p?q=1#f' | urlsplit, 'https://a.example/p' | urlsplit('hostname'), 'a+b%21' | urldecode]
[8 | log(2), 100 | log(10), 3 | log, 2 | pow(5), 9 | root, 27 | root(3)]
(('2024-03-02 10:00:00' | to_datetime) - ('2024-02-01' | to_datetime('%Y-%m-%d'))).days
['%Y-%m-%d %H' | strftime(86400, utc=true), '%s' | strftime(5), {'t': '2024-03-02 10:00:00' | to_datetime} | to_json]
[('a: 1' ~ lines[3] ~ '---' ~ lines[3] ~ 'b: 2') | from_yaml_all, 'a.b*[c]' | regex_escape('posix_basic')]
[word | password_hash('sha512', 'abc', rounds=5000), word | password_hash('sha256', 'abc', rounds=1000)]
[word | password_hash('md5', 'abc'), word | password_hash(salt='x'), (word | password_hash(rounds=1000)) | length]
word | password_hash('sha512', 65534 | random(seed=word) | string, rounds=1000)
[word | ansible.builtin.regex_search('H.'), d | ansible.builtin.to_json, word is ansible.builtin.match('H')]
[numbers is all, [0, 1] is all, [0, 1] is any, empty is any, half is nan, [1] is issubset(numbers)]
[blank is truthy, 'no' is truthy, 'no' is truthy(convert_bool=true), 'x' is falsy(convert_bool=true), 0 is falsy]
['/dev' is directory, '/dev/null' is file, '/dev/null' is exists, path is abs, path is link, '/' is mount]
['/dev' is same_file('/dev/.'), path is link_exists, word is vault_encrypted]
['https://a/b' is url, 'a/b' is url, 'mailto:a' is uri, 'mailto:a' is url, 'urn:a:b' is urn, 'x://a' is url(['y'])]
[word is regex('l+'), word is regex('l', match_type='match'), word is regex('H.*', match_type='fullmatch')]
['1.2' is version('1.2.0', 'eq', strict=true), '1.2b1' is version('1.2', '<', version_type='strict')]
['1.0.0-rc.2' is version('1.0.0-rc.10', '<', version_type='semver'), '1.10' is version_compare('1.9', '>')]
['1.0.0-1' is version('1.0.0-a', '<', version_type='semver'), '2.0rc1' is version('2.0', '<', version_type='pep440')]
['1.0.0-a' is version('1.0.0', '<', version_type='semantic'), undef() | default(1), undef('x') is defined]
"""
LOOKUPS = r"""
[lookup('env', 'LC_ALL'), lookup('env', 'NOPE'), lookup('env', 'NOPE', default='x'), lookup('env', 'LC_ALL', 'NOPE')]
lookup('ansible.builtin.env', 'NOPE', default=undef()) | default('fallback')
[lookup('file', 'key.pub'), lookup('file', 'files/key.pub', lstrip=true, rstrip=false), lookup('unvault', 'key.pub')]
[lookup('file', 'nope', errors='ignore'), query('file', 'nope', errors='ignore'), q('file', 'key.pub', 'kept')]
lookup('file', nope) | default('fallback')
[lookup('template', 'greeting.j2'), lookup('template', 'greeting.j2', template_vars={'extra': 1})]
lookup('template', 'greeting.j2', variable_start_string='[%', variable_end_string='%]')
[lookup('vars', 'three'), lookup('vars', 'nope', default=4), lookup('vars', 'three', 'built'), q('vars', 'words')]
lookup('vars', 'nope') | default('fallback')
[query('varnames', '^wor'), lookup('varnames', '^zzz'), lookup('varnames', '^n.*d$', 'half')]
[query('items', nested, 'x'), query('list', numbers, 1), lookup('items', words), lookup('items', numbers)]
[query('dict', d), lookup('dict', {'a': 1}), query('indexed_items', words), query('indexed_items', nested)]
[query('nested', numbers, words), query('nested', [[1, 2], 3], ['a']), query('together', numbers, words)]
[q('subelements', people, 'tags', {'skip_missing': true}), q('subelements', [{'a': {'b': [1], 'c': 2} }], 'a.b')]
[q('sequence', '3'), q('sequence', '2-10/4'), q('sequence', '2:n%02d'), q('sequence', 'start=0 count=3 stride=2')]
[q('sequence', 'start=3 end=1 stride=-1'), q('sequence', 'count=0'), q('sequence', start=0, end=2, format='x%d')]
q('sequence', 'start=15 count=2 format=%02x')
[q('fileglob', '*.pub'), q('fileglob', 'conf/*'), q('fileglob', 'nope/*'), lookup('fileglob', '*.nope')]
[lookup('first_found', ['nope', 'users.ini']), lookup('first_found', 'nope', 'key.pub')]
lookup('first_found', {'files': ['Debian.yml', 'Ubuntu.yml'], 'paths': ['nope', 'vars']})
[q('first_found', {'files': 'nope', 'skip': true}), q('first_found', ['nope'], skip=true)]
[lookup('first_found', ['nope'], errors='ignore'), lookup('first_found', files=['Ubuntu.yml'], paths=['vars'])]
[lookup('ini', 'user', section='db', file='users.ini'), lookup('ini', 'user section=db file=users.ini')]
[lookup('ini', 'nope', file='users.ini', default='x'), q('ini', 'user.*', section='db', file='users.ini', re=true)]
[lookup('ini', 'user.name', type='properties', file='app.properties'), lookup('ini', 'nope', file='users.ini')]
[lookup('csvfile', 'ann', file='table.csv', delimiter=',', col=2), lookup('csvfile', 'bob file=table.csv delimiter=,')]
[lookup('csvfile', 'cy', file='table.csv', delimiter=',', default='x'), lookup('csvfile', 'cy', file='table.csv')]
[lookup('pipe', 'cat table.csv'), query('lines', 'cat table.csv'), lookup('pipe', 'exit 1', errors='ignore')]
[lookup('password', 'kept'), lookup('password', 'kept encrypt=md5_crypt'), lookup('password', '/dev/null') | length]
[lookup('password', '/dev/null', seed='a'), lookup('password', '/dev/null length=9 chars=digits,,,x seed=b')]
lookup('password', '/dev/null', seed=word, chars=['ascii_lowercase', 'punctuation'], length=40)
[lookup('random_choice', 'a', 'b') in 'ab', lookup('config', 'DEFAULT_BECOME_USER'), q('config', 'DEFAULT_ROLES_PATH')]
"""
REFUSED = r"""
people | subelements('tags')
people | rekey_on_member('uid')
'ten' | human_to_bytes
'1 Mb' | human_to_bytes
word | comment('pascal')
word | password_hash('rot13')
'1' is version('1.2', 'lt', strict=true)
undef('give it')
lookup('file', 'nope')
lookup('file', 'nope') | default('x')
lookup('vars', 'nope')
lookup('nope', 'x')
lookup('dict', words)
lookup('first_found', ['nope'])
lookup('pipe', 'exit 1')
q('sequence', 'start=3 end=1')
q('sequence', 'start=3')
q('subelements', people, 'tags')
lookup('ini', 'user', section='nope', file='users.ini')
"""


def cases_in(expressions):
    return [("value", "{{ " + line + " }}") for line in expressions.strip().splitlines()]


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
            value = scope.holds(text_or_template(source, place), place)
        elif kind == "value":
            value = scope.resolve(text_or_template(source, place))
        else:
            (folder / "case.j2").write_text(source)
            value = scope.render_file(folder / "case.j2", "case.j2")
    except InputError as error:
        return {"error": str(error)}
    return {"value": json.loads(json.dumps(value, default=repr))}


def variables_in(folder):
    return f"{VARIABLES}ansible_search_path: ['{folder}']\nplaybook_dir: '{folder}'\n"


def rendered_by_ansible(cases, folder):
    request = json.dumps({"variables": variables_in(folder), "cases": cases, "folders": [str(folder)]})
    program = [sys.executable, Path(__file__).with_name("ansible_renders.py")]
    environment = os.environ | {"ANSIBLE_ALLOW_BROKEN_CONDITIONALS": "1", "ANSIBLE_JINJA2_EXTENSIONS": "jinja2.ext.do"}
    done = subprocess.run(program, input=request, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def outcomes_of(cases, folder):
    results = rendered_by_ansible(cases, folder)
    found = []
    for number, (case, result) in enumerate(zip(cases, results, strict=True)):
        if number % CASES_PER_SCOPE == 0:
            scope = Scope(parse_yaml(variables_in(folder), "variables"))
        found.append(Outcome(case, result, rendered_by_us(scope, folder, *case)))
    return found


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """The outcomes by the kind of case. Ansible is started once for all, since that is slow."""
    folder = tmp_path_factory.mktemp("templates")
    for name, text in INCLUDED.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    kinds = {
        "written": WRITTEN,
        "filters": cases_in(FILTERS_AND_TESTS),
        "lookups": cases_in(LOOKUPS),
        "refused": cases_in(REFUSED),
        "generated": list(generated_cases()),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANSIBLE_HOME", str(folder))
        patch.setenv("LC_ALL", "C.UTF-8")
        patch.setattr(RUN, "stage", Stage.APPLYING)
        patch.setattr(RUN, "inventory", load_sources(["box,"], [], read_config(ConfigFile(folder, os.environ))))
        found = iter(outcomes_of([case for cases in kinds.values() for case in cases], folder))
    return {kind: [next(found) for _ in cases] for kind, cases in kinds.items()}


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
    assert_all_agree(outcomes["written"])


@pytest.mark.parametrize("kind", ["filters", "lookups"])
def test_each_filter_test_and_lookup_gives_what_ansibles_gives(outcomes, kind):
    assert_all_agree(outcomes[kind])
    assert [outcome for outcome in outcomes[kind] if "error" in outcome.ours] == []


def test_what_ansible_refuses_is_refused(outcomes):
    assert_all_agree(outcomes["refused"])
    assert [outcome for outcome in outcomes["refused"] if "value" in outcome.ours] == []


def test_generated_templates_render_as_in_ansible(outcomes):
    assert_all_agree(outcomes["generated"])
    rendered = [outcome for outcome in outcomes["generated"] if "value" in outcome.ansibles]
    assert len(rendered) > GENERATED * 0.75
