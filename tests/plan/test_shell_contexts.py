"""A sweep's value in each construct of the shell, against real bash and dash."""

import random
import subprocess

import pytest

from batchyard.checks import check_config
from batchyard.errors import BatchyardError
from batchyard.plan.commands.shell_scanner import HOLE, scan
from batchyard.plan.commands.template import ShellTemplate
from tests.harness import ROOT, SIZE

_random = random.Random(3)
VALUES = [
    *(
        "plain",
        "2",
        "-f",
        "-1",
        "END",
        "E-O.F",
        "esac",
        "in",
        "a.c",
        "a+",
        "%a",
        "a/b",
        "root",
        "",
        " ",
        "*",
        "&",
        "\\",
    ),
    *("$(echo RAN)", "`echo RAN`", "a[$(echo RAN)]", "x\nEND\necho RAN", "a  b; echo RAN", "it's", '"', "}", "\tx"),
    *("".join(_random.choices("ab1 \t\n'\"`$\\;&|<>(){}[]*?~#!=%-é", k=_random.randint(1, 10))) for _ in range(15)),
]

# Each prints the value in brackets. $SAME holds the value, and $OTHER a text that only a pattern would match.
POSIX = [
    "cat <<END\n[{{v}}]\nEND",
    "cat <<E-O.F\n'[{{v}}]'\nE-O.F",
    'cat <<!\n"[{{v}}]"\n!',
    "cat <<-END\n\t[{{v}}]\n\tEND",
    "cat <<END\n\tEND\n[{{v}}]\nEND",
    "cat <<END\na\\\nEND\n[{{v}}]\nEND",
    "printf '['; cat <<END | head -c -1\n{{v}}\nEND\necho ]",
    "printf '['; cat <<E-O.F | head -c -1\n{{v}}\nE-O.F\necho ]",
    ": <<'A B' <<\"C\"; cat <<D\nit's\nA B\n\"\nC\n[{{v}}]\nD",
    ": <<E'N'D\n$(it's\nEND\nprintf %s '[{{v}}]'",
    ": <<\\@@\n`\n@@\nprintf %s '[{{v}}]'",
    ": <<''\nit's\n\nprintf %s '[{{v}}]'",
    "cat <<END\n$(printf %s '[{{v}}]')\nEND",
    "cat <<END\n${UNSET:-[{{v}}]}\nEND",
    'printf %s "$(cat <<END\n) \' [{{v}}]\nEND\n)"',
    'case "$SAME" in {{v}}) printf %s "[$SAME]";; esac',
    'case "$OTHER" in {{v}}) ;; *) printf %s "[$SAME]";; esac',
    "printf %s \"$(case a in a) printf %s '[{{v}}]';; esac)\"",
    "printf %s \"$(case a in (b) ;; c|a) printf %s '[{{v}}]'; esac)\"",
    'printf %s "$(case a in a) case b in b) :;; esac;; esac; echo case)\'[{{v}}]"',
    ": # it's {{v}}\nprintf %s '[{{v}}]'",
    ":&&#it's\nprintf %s '[{{v}}]'",
    "(#it's )\nprintf %s '[{{v}}]')",
    ": a#'\n' $# ${#SAME} \\ #''; printf %s '[{{v}}]'",
    ": $((1 << 2)) $(( (1) )); printf %s '[{{v}}]'",
    "printf %s ${UNSET:-[{{v}}]}",
    'printf %s "${UNSET:-[{{v}}]}"',
    'printf %s "${UNSET:-"[{{v}}]"}"',
    "printf %s ${UNSET:-'[{{v}}]'}",
    "printf %s \"${UNSET:-'[{{v}}]'}\"",
    'x="<$SAME"; test "${x%{{v}}}" = "<" && printf %s "[$SAME]"',
    'x="$SAME>"; test "${x#\'{{v}}\'}" = \'>\' && printf %s "[$SAME]"',
    "x=`printf %s '[{{v}}]'`; printf %s \"$x\"",
    'printf %s "`printf %s \\"[{{v}}]\\"`"',
    'x=`y=\\`printf %s \'[{{v}}]\'\\`; printf %s "$y"`; printf %s "$x"',
    "x=`: # it's`; printf %s '[{{v}}]'",
    'test "${{v}}" = "\\$$SAME" && test ${{v}} = "\\$$SAME" && printf %s "[$SAME]"',
    'x=`printf %s. "${{v}}"`; test "$x" = "\\$$SAME." && printf %s "[$SAME]"',
    "printf '[%s]' {{v}}>&1",
    'test ~{{v}} = "~$SAME" && printf %s "[$SAME]" || test -z "$SAME" && echo []',
]
BASH = [
    '[[ $SAME == {{v}} && $OTHER != {{v}} ]] && printf %s "[$SAME]"',
    '[[ {{v}} == "$SAME" ]] && printf %s "[$SAME]"',
    '[[ $SAME =~ ^({{v}}|z)$ && ! $OTHER =~ ^{{v}}$ ]] && printf %s "[$SAME]"',
    "[[ '#' =~ (#|a) ]]; printf %s '[{{v}}]'",
    'x=$SAME; x=${x:+${x/{{v}}/{{v}}}}; printf %s "[$x]"',
    'x=a; printf %s "[${x/a/{{v}}}]"',
    "a=('x)' '[{{v}}]'); printf %s \"${a[1]}\"",
    'declare -A m; m[k{{v}}]=$SAME; printf %s "[${m[k{{v}}]}]"',
    "cat <(printf %s '[{{v}}]')",
    "cat <<< '[{{v}}]'",
    "for ((i = 1 << 0; i < 2; i++)); do printf %s '[{{v}}]'; done",
    "x=$'\\1{{v}}'; printf %s \"[${x:1}]\"",
    "f() { printf %s '[{{v}}]'; }; : $[1 << 2]\nf",
]


def run(shell, script, **env):
    done = subprocess.run([shell, "-c", script], capture_output=True, env={"PATH": "/usr/bin:/bin", **env}, timeout=60)
    return (done.stdout + done.stderr).decode()


@pytest.mark.parametrize(("shell", "command"), [*(("dash", c) for c in POSIX), *(("bash", c) for c in POSIX + BASH)])
def test_a_value_is_text(shell, command):
    template = ShellTemplate(f"set -f; {command}")
    for value in VALUES:
        output = run(shell, template.render({"v": value}), SAME=value, OTHER="abc" if value != "a+" else "aa")
        assert f"[{value}]" in output and "RAN" not in output.replace(value, ""), (value, output)


@pytest.mark.parametrize(
    ("command", "value", "output"),
    [
        ("x=5; echo $((x-{{v}}))", "-1", "6"),
        ("x=abc; echo ${x:{{v}}}", "-1", "c"),
        ("x=abc; echo ${x:0:{{v}}}", "2", "ab"),
        ("echo $[{{v}} + 1]", "2", "3"),
        ("(( {{v}} > 1 )) && echo yes", "2", "yes"),
        ('[[ "{{v}}" -lt 0 ]] && echo yes', "-2", "yes"),
        ("a=(x y); echo ${a[{{v}}]}", "1", "y"),
        ("a[{{v}}]=x; echo ${!a[@]}", "3", "3"),
        ("A_b=x; [[ -v A_{{v}} ]] && echo ${A_{{v}}}", "b", "x"),
        ("cat <<'E-O.F'\n{{v}}\nE-O.F", "E-O", "E-O"),
        ("cat <<{{v}}\nx\n{{v}}", "END", "x"),
    ],
)
def test_where_no_variable_is_safe_only_plain_values_fit(command, value, output):
    template = ShellTemplate(command)
    assert run("bash", template.render({"v": value})) == f"{output}\n"
    with pytest.raises(BatchyardError, match="stands in"):
        template.render({"v": "a[$(echo RAN)]"})


@pytest.mark.parametrize(("line", "value"), [("{{v}}", "END"), ("\tE{{v}}", "ND"), ("{{v}}N{{v}}", "E")])
def test_a_value_cannot_end_a_quoted_heredoc(line, value):
    with pytest.raises(BatchyardError, match="not its own tag"):
        ShellTemplate(f"cat <<-'END'\n{line}\necho RAN\nEND").render({"v": value})


def test_any_text_has_a_place_for_each_hole():
    signs = [*"'\"`\\$(){}[]#\n\t ;|<>~=:a", "<<", "$(", "${", "((", "[[ ", " ]]", "case ", " -eq ", HOLE, HOLE, HOLE]
    generator = random.Random(5)
    scripts = ["".join(generator.choices(signs, k=generator.randint(1, 25))) for _ in range(10_000)]
    for script in [*scripts, "$(" * 2000 + HOLE]:
        assert len(scan(script).places) == script.count(HOLE), script


def rules_for(command, image="ubuntu-24.04", **task):
    task = {"command": command, "sweep": {"product": {"v": ["x; echo RAN"]}}, **task}
    config = {
        "pools": {"p": {"vmSize": SIZE, "image": image, "nodes": {"dedicated": 1}}},
        "jobs": {"j": {"pool": "p", "tasks": {"t": task}}},
    }
    return [finding.rule for finding in check_config(config, [], ROOT)[1]]


@pytest.mark.parametrize(
    "command",
    [
        "sh -c 'echo {{v}}'",
        '/bin/bash -euo pipefail -c "echo {{v}}"',
        'if true; then A=1 eval "echo {{v}}"; fi',
        "echo a | xargs sh -c 'echo {{v}}'",
        "echo {{v}} | xargs -I{} sh -c 'echo {}'",
        "find / -maxdepth 0 -exec sh -c 'echo {{v}}' \\;",
        "bash <<END\necho {{v}}\nEND",
        "cat <<END | env sh\necho {{v}}\nEND",
        "echo echo {{v}} |\n  bash -s",
        "bash <<< 'echo {{v}}'",
        "trap 'echo {{v}}' EXIT",
        "echo $(timeout 5 sh -c 'echo {{v}}')",
    ],
)
def test_a_value_that_a_second_shell_runs_is_warned_of(command):
    assert "RAN" in run("bash", ShellTemplate(command).render({"v": "x; echo RAN"})).split("x")[-1].split()[:1]
    assert rules_for(command) == ["parameter-parsed-again"]


@pytest.mark.parametrize(
    "command",
    [
        "ssh -p 22 host ls {{v}}",
        "ssh host <<END\nls {{v}}\nEND",
        "echo ls {{v}} | ssh host /bin/bash",
        "echo ls {{v}} | ssh host 'sudo bash'",
        "echo ls {{v}} | ssh host 'cd /tmp;sh'",
        "sudo su - app -c 'ls {{v}}'",
        ["bash", "-lc", "ls {{v}}"],
        ["pwsh", "-Command", "ls", "{{v}}"],
    ],
)
def test_other_programs_that_start_a_shell_are_warned_of(command):
    assert rules_for(command) == ["parameter-parsed-again"]


def test_a_second_shell_on_windows_is_warned_of():
    assert rules_for("echo {{v}}\npowershell -Command ls {{v}}", "windows-2022") == ["parameter-parsed-again"]
    assert rules_for("powershell -File a.ps1 (({{v}}))", "windows-2022") == []


@pytest.mark.parametrize(
    "command",
    [
        "sh -c 'echo \"$1\"' sh {{v}}",
        "bash run.sh -c {{v}}",
        "echo {{v}} | bash run.sh",
        "echo eval ssh {{v}}; sh -c true",
        "ssh -i {{v}} host true",
        "echo {{v}} | xargs sh -c 'echo \"$@\"' sh",
        "cat <<END\nbash -c {{v}}\nEND",
        ["bash", "run.sh", "{{v}}"],
    ],
)
def test_a_value_that_stays_an_argument_is_not_warned_of(command):
    assert rules_for(command) == []


def test_the_advised_way_is_safe():
    command = "bash -c 'echo \"$VALUE\"'"
    assert rules_for(command, env={"VALUE": "{{v}}"}) == []
    assert run("bash", command, VALUE="x; echo RAN") == "x; echo RAN\n"
