"""The summary of a run, through the real command."""

from harness import grader, spec


def test_three_pass_one_fails_one_errors(cli):
    content = spec(
        sandboxes={"main": {"persist": "tally"}},  # lets each repeat know its number
        seed=[{"run": "echo >> tally; test $(wc -l < tally) != 5"}],
        checks=[grader("test $(wc -l < tally) != 4")],
    )
    ran = cli.run(content, "--trials=5", "--jobs=1", "--keep=never")
    found = ran.result["summary"]
    assert ran.code == 3
    assert found["pass_hat_k"]["2"] == 0.5
    assert found["pass_hat_k"]["5"] is None
    assert found["checks"] == [{"spec": "test", "name": "grader", "passed": 3, "total": 4}]
    for text in (ran.text, cli("show", ran.dir).text):
        words = " ".join(text.split())
        assert "3 pass, 1 fail, 1 error" in words
        assert "pass^4 pass@4" in words
        assert "plan 75% 30.1% to 95.4% 0% 100%" in words
