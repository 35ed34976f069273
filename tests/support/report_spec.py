"""An eval whose results are known, for the tests of reports."""

from harness import grader, spec

# Texts that mean something in a shell, a template, HTML, a spreadsheet, Markdown or a terminal.
HOSTILE_TEXTS = [
    'it\'s "quoted" $(id) {{ 7*7 }} $data',
    "</script><img src=x><!--",
    "=1+1",
    "`` a\\|b @someone [x](y) **z**",
    "red\x1b[31m\x07",
]


def two_agent_spec(**rest):
    """The agent `good` passes seven of the nine cases and `poor` one. The case `broken` is an error."""
    cases = [
        {"id": "both", "good": "yes", "poor": "yes", "tags": ["easy"]},
        {"id": "none", "good": "no", "poor": "no"},
        {"id": "broken", "good": "yes", "poor": "yes"},
        *({"id": f"hard-{n}", "good": "yes", "poor": "no", "tags": ["hard"]} for n in range(6)),
    ]
    return spec(
        cases=cases,
        trials=2,
        prompt="Find the walrus of {{ id }}.",
        seed=[{"run": ["sh", "-c", "echo no $0 here; test $0 != broken", "{{ id }}"]}],
        agents={
            name: {"command": {"run": ["echo", "{{ " + name + " }}"]}} for name in ("poor", "good")
        },
        checks=[
            grader('echo "it said $(cat $RESPONSE_FILE)"; grep -q yes $RESPONSE_FILE', "agrees")
        ],
        **rest,
    )
